"""Scores, significance tests, tables and figures, beside the papers' own. No TensorFlow."""
