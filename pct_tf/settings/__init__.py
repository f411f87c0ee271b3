"""What to run: settings, presets and methods. No TensorFlow."""
