"""From results to tables, intervals, plots and the report."""
