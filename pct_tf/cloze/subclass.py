"""A user's subclass of PCTModel as a run's model: its loss terms, its weights, and whether it changes prediction."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from pct_tf.cloze.pct import PCTModel
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.errors import InputError, option
from pct_tf.models.dropout import Dropout
from pct_tf.models.pair_model import Tensors
from pct_tf.settings.method import Method

# Prediction calls none of these. It may call any other function of PCTModel and TransformerModel.
_TRAINING_HOOKS = {"__init__", "batch_gradients", "consistency", "loss_terms", "pair_losses"}
# The history has columns of its own under these names.
_RESERVED = ("step", "epoch", "learning_rate", "accuracy")


def build_subclass(
    method: Method, backbone: Any, label_ids: Sequence[Sequence[int]], arguments: Mapping[str, Any]
) -> tuple[PCTModel, bool]:
    """Build the method's model, and say whether a plain PCTModel with its weights would predict differently."""
    if not (method.model and issubclass(method.model, PCTModel)):
        raise InputError(f"the method {method.name} needs a subclass of pct_tf.PCTModel, not {method.class_name}.")
    if taken := sorted(method.settings.keys() & arguments.keys()):
        raise InputError(f"{taken[0]} comes from the run's settings, so the method {method.name} cannot set it.")
    plain = PCTModel(backbone, label_ids, **arguments)
    try:
        model = method.model(backbone, label_ids, **arguments, **method.settings)
    except TypeError as error:
        if "keyword argument" not in str(error):
            raise
        raise InputError(
            f"{method.class_name} does not take the settings of the method {method.name}: {error}."
        ) from error
    if not model.augmented and (unused := sorted(_overridden(model) & {"consistency", "loss_terms"})):
        raise InputError(
            f"{method.class_name}.{unused[0]} would never be called, since this run asks each pair only once. It needs "
            f"a prompt with templates in two languages or more: try {option('preset', 'authors-fewshot')}."
        )
    model.loss_means = [keras.metrics.Mean(name) for name in _trace_loss_terms(model, method)]
    return model, not _predicts_alike(model, plain)


def _trace_loss_terms(model: PCTModel, method: Method) -> list[str]:
    """Trace the model once, with no computing. That also builds any layer that Keras builds on its first call."""
    pairs = 3
    part = {
        "input_ids": tf.TensorSpec([2, 32], tf.int32),
        "slots": tf.TensorSpec([2 if model.augmented else 1, pairs], tf.int32),
        "labels": tf.TensorSpec([pairs], tf.int32),
        "weights": tf.TensorSpec([pairs], tf.float32),
    }

    def losses(part: Tensors) -> Tensors:
        model.label_logits({"input_ids": part["input_ids"], "slots": part["slots"][:1]}, Dropout())  # as in prediction
        return model.pair_losses(part, Dropout())[0]

    terms = tf.function(losses, autograph=False).get_concrete_function(part).structured_outputs
    if "loss" not in terms:
        raise InputError(f"the loss terms of {method.class_name} need one named 'loss', which is minimised.")
    for name, values in terms.items():
        if name in _RESERVED or name.startswith("dev_"):
            raise InputError(f"{method.class_name} has a loss term {name!r}, a name that the history uses. Rename it.")
        if not values.shape.is_compatible_with([pairs]):
            raise InputError(
                f"the term {name!r} of {method.class_name} has the shape {values.shape} for {pairs} pairs. "
                "Give one value for each pair: the training step takes the mean."
            )
    return list(terms)


def _overridden(model: PCTModel) -> set[str]:
    names = [n for kind in (PCTModel, TransformerModel) for n, value in vars(kind).items() if inspect.isfunction(value)]
    return {name for name in names if name in vars(model) or getattr(type(model), name) is not getattr(PCTModel, name)}


def _predicts_alike(model: PCTModel, plain: PCTModel) -> bool:
    return (
        _overridden(model) <= _TRAINING_HOOKS
        and model.backbone is plain.backbone
        and all(type(getattr(model, n)) is type(getattr(plain, n)) for n in ("network", "soft_prompt", "token_match"))
        and all(
            np.array_equal(getattr(model, n), getattr(plain, n)) for n in ("word_ids", "word_shares", "match_share")
        )
    )
