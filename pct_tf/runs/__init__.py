"""A run folder: planning and training it, opening it, and getting its predictions and scores."""
