"""Fitting models on train, choosing their epoch on dev, and saving them."""
