"""Telling a claim from small talk: a linear classifier on a model's states, fitted to the examples in clauses.toml.

The states are those that the search compares. They are alike across languages, so the examples serve others too.
"""

import hashlib
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np

from pct_tf.documents.claims import CLAUSE_KINDS, IDLE_SENTENCE
from pct_tf.documents.search import Vectors, mean_states
from pct_tf.errors import InputError
from pct_tf.storage import replacing
from pct_tf.tasks.processing import Encode

_EXAMPLES = Path(__file__).with_name("clauses.toml")
_RIDGE = 0.5
# When each example is left out of the fit, at most the first share of claims may pass for small talk. A model that
# then finds less than the second share of the small talk cannot tell the two apart, and judges every sentence.
_MOST_MISSED, _LEAST_FOUND = 0.02, 0.5
# A narrower model fits too quickly to be worth a file.
_CACHED_WIDTH = 256


def clause_weights(encode: Encode, states: Vectors, longest: int) -> np.ndarray:
    """Give the weights, and in a last row the biases. [hidden + 1, CLAUSE_KINDS]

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
    examples = tomllib.loads(_EXAMPLES.read_text("utf-8"))
    encoded = [(kind, encode(text)[:longest]) for kind, name in enumerate(CLAUSE_KINDS) for text in examples[name]]
    kinds, texts = zip(*((kind, ids) for kind, ids in encoded if ids), strict=True)
    features, targets = mean_states(states, texts).astype(float), np.eye(len(CLAUSE_KINDS))[list(kinds)]
    centre, usual = features.mean(0), targets.mean(0)
    features -= centre
    solver = np.linalg.solve(
        features.T @ features + (_RIDGE * features.var(0).sum() + 1e-9) * np.eye(len(centre)), features.T
    )
    weights = solver @ (targets - usual)
    leverage = np.einsum("ij,ji->i", features, solver)[:, None]
    left_out = targets - (targets - usual - features @ weights) / (1 - leverage)
    margins, is_claim = left_out[:, 1:].max(1) - left_out[:, 0], targets[:, 0] == 1
    caution = max(np.quantile(margins[is_claim], 1 - _MOST_MISSED) - IDLE_SENTENCE, 0)
    if np.mean(margins[~is_claim] - caution > IDLE_SENTENCE) < _LEAST_FOUND:
        weights, caution = 0 * weights, 1
    usual[0] += caution
    return np.vstack([weights, usual - centre @ weights]).round(5)
