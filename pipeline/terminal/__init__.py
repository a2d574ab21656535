"""What `affectflow run` shows in place of Snakemake's output."""
