"""The public Python functions. `pct_tf` gives their names."""
