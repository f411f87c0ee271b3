"""Word vectors in NumPy: their files, skip-gram training, alignment and retrieval. No TensorFlow."""
