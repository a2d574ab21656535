"""Extractors: decoded media or text in, features out. They know nothing of shards or Snakemake."""
