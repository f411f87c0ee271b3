"""Telling a claim from small talk: kernel ridge regression on a model's states, fitted to the examples in clauses.toml.

The states are those that the search compares. They are alike across languages, so the examples serve others too.
"""

import hashlib
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np

from pct_tf.documents.claims import CLAUSE_KINDS, IDLE_SENTENCE
from pct_tf.documents.search import Vectors, mean_states, unit_rows
from pct_tf.errors import InputError
from pct_tf.storage import replacing
from pct_tf.tasks.processing import Encode

_EXAMPLES = Path(__file__).with_name("clauses.toml")
_RIDGE = 0.1
# When each example is left out of the fit, at most the first share of claims may pass for small talk. A model that
# then finds less than the second share of the small talk cannot tell the two apart, and judges every sentence.
_MOST_MISSED, _LEAST_FOUND = 0.04, 0.6
# A narrower model fits too quickly to be worth a file.
_CACHED_WIDTH = 256


def clause_weights(encode: Encode, states: Vectors, longest: int) -> np.ndarray:
    """Give a row for each example, with its direction and its coefficients, and a last with the centre and the biases.

    They are cached under the states of one text, which change with the model's weights.
    """
    from huggingface_hub import cached_assets_path

    sample = states([encode("It rains, again.")[:longest]])
    if sample.shape[1] < _CACHED_WIDTH:
        return _fit(encode, states, longest)
    recipe = repr((_RIDGE, _MOST_MISSED, _LEAST_FOUND, IDLE_SENTENCE, longest)).encode() + _EXAMPLES.read_bytes()
    name = f"clauses-{hashlib.sha256(recipe + sample.tobytes()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(cached_assets_path("pct_tf") / name)
    weights = _fit(encode, states, longest)
    with suppress(OSError, InputError), replacing(cached_assets_path("pct_tf") / name) as partial:
        np.save(partial, weights)
    return weights


def _fit(encode: Encode, states: Vectors, longest: int) -> np.ndarray:
    written = tomllib.loads(_EXAMPLES.read_text("utf-8"))
    encoded = [(kind, encode(text)[:longest]) for kind, name in enumerate(CLAUSE_KINDS) for text in written[name]]
    kinds, texts = zip(*((kind, ids) for kind, ids in encoded if ids), strict=True)
    features, targets = mean_states(states, texts).astype(float), np.eye(len(CLAUSE_KINDS))[list(kinds)]
    centre, usual = features.mean(0), targets.mean(0)
    examples = unit_rows(features - centre)
    inverse = np.linalg.inv(np.exp(examples @ examples.T - 1) + _RIDGE * np.eye(len(examples)))
    coefficients = inverse @ (targets - usual)
    left_out = targets - coefficients / np.diag(inverse)[:, None]
    margins, is_claim = left_out[:, 1:].max(1) - left_out[:, 0], targets[:, 0] == 1
    caution = max(np.quantile(margins[is_claim], 1 - _MOST_MISSED) - IDLE_SENTENCE, 0)
    if np.mean(margins[~is_claim] - caution > IDLE_SENTENCE) < _LEAST_FOUND:
        coefficients, caution = 0 * coefficients, 1
    usual[0] += caution
    return np.block([[examples, coefficients], [centre, usual]]).astype(np.float32)
