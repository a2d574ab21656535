"""Planning in plain Python: each job is a JSON description, and its hash names its output."""
