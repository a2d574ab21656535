"""Where and how a job computes: its device, its precision, its workers and its progress."""
