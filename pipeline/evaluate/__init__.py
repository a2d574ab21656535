"""Scoring a result's trained models on the test split of any corpus."""
