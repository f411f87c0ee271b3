"""Users' files and the benchmarks, each read into a pair table (see table.py). No TensorFlow."""
