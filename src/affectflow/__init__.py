"""Raw conversation corpora to result tables for OD-PFA and DELTA."""
