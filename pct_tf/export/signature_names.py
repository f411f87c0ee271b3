"""The names of an export's inputs and outputs. No TensorFlow."""

from typing import Any

SIGNATURE = "serving_default"
INPUTS = ("premise", "hypothesis", "language")
OUTPUTS = ("label", "probabilities")
# The model's inputs or outputs by name, each with a value for every pair.
Columns = dict[str, list[Any]]
