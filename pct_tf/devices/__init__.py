"""Where to run: finding devices, starting TensorFlow, and its distribution strategy."""
