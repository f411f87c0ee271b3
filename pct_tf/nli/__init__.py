"""The method `nli`: any pair task's labels, read out of a model that was trained for inference."""
