"""A user's subclass of PCTModel as a run's model: building it, and whether it changes prediction."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pct_tf.backbone.weights import fingerprint
from pct_tf.errors import InputError, option
from pct_tf.own_task.fitted_head import with_token_match
from pct_tf.pct.model import PCTModel
from pct_tf.pct.questions import TransformerSetup, make_setup
from pct_tf.tasks.method import METHODS, Method
from pct_tf.tasks.presets import with_true_name
from pct_tf.training.model_checks import overridden_methods

# A run's prediction calls none of these. It may call any other function of PCTModel.
_TRAINING_HOOKS = {"__init__", "accumulate", "consistency", "loss_terms", "pair_losses", "views"}
_TRAINING_HOOKS |= {"compile", "fit", "get_config", "test_step", "train_step"}


def build_subclass(setup: TransformerSetup, backbone: Any, arguments: Mapping[str, Any]) -> tuple[PCTModel, bool]:
    """Build the method's model, and say whether a plain PCTModel with its weights would predict differently."""
    method = setup.settings.method
    if not (method.model and issubclass(method.model, PCTModel)):
        raise InputError(f"the method {method.name} needs a subclass of pct_tf.PCTModel, not {method.class_name}.")
    if taken := sorted(method.settings.keys() & arguments.keys()):
        raise InputError(f"{taken[0]} comes from the run's settings, so the method {method.name} cannot set it.")
    plain = PCTModel(backbone, setup.label_ids, **arguments)
    try:
        kind = with_token_match(method.model) if setup.settings.match_share else method.model
        model = kind(backbone, setup.label_ids, **arguments, **method.settings)
    except TypeError as error:
        if "keyword argument" not in str(error).lower():
            raise
        raise InputError(
            f"{method.class_name} does not take the settings of the method {method.name}: {error}."
        ) from error
    if model._as_loaded is not backbone.as_loaded.weights:
        raise InputError(f"{method.class_name} must pass the backbone that it is given on to PCTModel.__init__.")
    if model.view_count == 1 and (unused := sorted(overridden_methods(model) & {"consistency", "loss_terms"})):
        raise InputError(
            f"{method.class_name}.{unused[0]} would never be called, since this run asks each pair only once. It needs "
            f"a prompt with templates in two languages or more: try {option('preset', 'authors-fewshot')}."
        )
    model.prepare(setup)
    return model, not predicts_alike(model, plain)


def predicts_alike(model: PCTModel, plain: PCTModel) -> bool:
    return (
        overridden_methods(model) <= _TRAINING_HOOKS
        and model.backbone is plain.backbone
        and fingerprint(model.backbone) == model.backbone.as_loaded.fingerprint
        and type(model.soft_prompt) is type(plain.soft_prompt)
        and all(np.array_equal(getattr(model, name), getattr(plain, name)) for name in ("word_ids", "word_shares"))
    )


def as_run(model: PCTModel) -> tuple[TransformerSetup, bool]:
    """Find the setup of a run that answers as a model in memory does, and say whether that run needs its class."""
    own, kind = model.storable_setup(), type(model)
    method, weight = METHODS["pct"], model.consistency_weight if model.view_count > 1 else 0.0
    if kind is not PCTModel:
        name = f"own-{kind.__name__}" if kind.__name__.lower() in METHODS else kind.__name__[:40]
        method = Method(
            name, kind, {key: value for key, value in model.options.items() if key not in own.model_arguments()}
        )
    settings = replace(
        own.settings,
        **{name: model.options[name] for name in ("freeze_embeddings", "precision") if name in model.options},
        method=method,
        seed=model.seed,
        dropout=model.dropout_rate,
        consistency_weight=weight,
        softmax="vocabulary" if model.whole_vocabulary else "labels",
    )
    setup = make_setup(own.task, with_true_name(own.task, settings), own.pretrained)
    needs_class = not predicts_alike(model, PCTModel(model.backbone, setup.label_ids, **setup.model_arguments()))
    if needs_class and kind is PCTModel:
        raise InputError("this model was changed after it was built, so a run could not repeat it. Change a subclass.")
    return setup, needs_class
