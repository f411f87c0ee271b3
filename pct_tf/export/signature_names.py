"""The names in a SavedModel's signature. No TensorFlow."""

from typing import Any

SIGNATURE = "serving_default"
INPUTS = ("premise", "hypothesis", "language")
# The model's inputs or outputs by name, each with a value for every pair.
Columns = dict[str, list[Any]]
