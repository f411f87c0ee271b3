"""A run as a SavedModel or a Hugging Face model."""
