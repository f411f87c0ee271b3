"""Checks on a user's subclass of PCTModel. It is only traced, so nothing is computed."""

import inspect
from typing import Any

import tensorflow as tf

from pct_tf.errors import InputError
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors

# The history has columns of its own under these names.
_RESERVED = ("step", "epoch", "learning_rate", "accuracy")

_PAIRS = 3


def trace_loss_terms(model: Any) -> list[str]:
    """Find the names of the model's loss terms. This also builds any layer that Keras builds on its first call."""
    name, by_view = type(model).__name__, tf.TensorSpec([model.view_count, _PAIRS], tf.int32)
    part = {
        "input_ids": tf.TensorSpec([2, 32], tf.int32),
        "slots": by_view,
        "templates": by_view,
        "labels": tf.TensorSpec([_PAIRS], tf.int32),
        "weights": tf.TensorSpec([_PAIRS], tf.float32),
        "pair_numbers": tf.TensorSpec([_PAIRS], tf.int32),
    }

    def losses(part: Tensors) -> Tensors:
        model({key: part[key][None] for key in ("input_ids", "slots", "templates")})  # as in prediction
        return model(part, dropout=Dropout())[0]

    terms = tf.function(losses, autograph=False).get_concrete_function(part).structured_outputs
    if "loss" not in terms:
        raise InputError(f"the loss terms of {name} need one named 'loss', which is minimised.")
    for term, values in terms.items():
        if term in _RESERVED or term.startswith("dev_"):
            raise InputError(f"{name} has a loss term {term!r}, a name that the history uses. Rename it.")
        if not values.shape.is_compatible_with([_PAIRS]):
            raise InputError(
                f"the term {term!r} of {name} has the shape {values.shape} for {_PAIRS} pairs. "
                "Give one value for each pair: the training step takes the mean."
            )
    return list(terms)


def overridden_methods(model: Any) -> set[str]:
    """Name the methods of this package's classes that the model, or its class, has replaced."""
    ours = [kind for kind in type(model).__mro__ if kind.__module__.startswith("pct_tf.")]
    names = [name for kind in ours for name, value in vars(kind).items() if inspect.isfunction(value)]
    return {name for name in names if name in vars(model) or getattr(type(model), name) is not getattr(ours[0], name)}


def refuse_keras_3(*values: Any) -> None:
    """Keras 3's objects fail obscurely in a tf_keras model, or are ignored by it."""
    for value in values:
        if isinstance(value, list | tuple):
            refuse_keras_3(*value)
        if any(kind.__module__.startswith("keras.") for kind in type(value).__mro__):
            raise InputError(
                f"this {type(value).__name__} comes from Keras 3 (`keras` or `tf.keras`), and the model is built on "
                "tf_keras. Write `import tf_keras`, and take optimizers, callbacks and layers from there."
            )
