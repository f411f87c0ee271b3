"""A run as a SavedModel, a LiteRT model or a Hugging Face model, and the HTTP server for the first two."""
