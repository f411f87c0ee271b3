"""The names of an export's inputs and outputs. No TensorFlow."""

from typing import Any

SIGNATURE = "serving_default"
INPUTS = ("premise", "hypothesis", "language")
OUTPUTS = ("label", "probabilities", "cut", "passages", "sentences")
# A SavedModel gives `sentences` as spans, and these beside them.
SENTENCE_OUTPUTS = ("sentence_labels", "sentence_probabilities", "sentence_passages")
# A SavedModel that searches has two more signatures: one also takes the question, and one judges no pair by sentence.
ANSWERS, WHOLE_PAIRS = "answers", "whole_pairs"
# A word-vector SavedModel's second signature, which takes this input too.
TWO_LANGUAGES, PREMISE_LANGUAGE = "two_languages", "premise_language"
# The model's inputs or outputs by name, each with a value for every pair.
Columns = dict[str, list[Any]]
