"""A run's settings, in three layers: its preset, what its pairs imply, and the user's flags. No TensorFlow."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pct_tf.backbone.pretrained import read_config
from pct_tf.errors import InputError, option
from pct_tf.own_task.read_out_setup import check_label_count
from pct_tf.progress import notice
from pct_tf.runs.families import checkpoint_of
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks import presets
from pct_tf.tasks.presets import MANY_PAIRS, sized_settings
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task

_WHOSE = {"paper-pawsx": ", which is the recipe of the authors' script and not of the paper"}


def new_recipe(
    task: Task,
    preset: str | None,
    overrides: Mapping[str, Any],
    own_train: pd.DataFrame | None,
    own_dev: pd.DataFrame | None,
    earlier: RunFolder | None,
) -> tuple[str | None, Settings]:
    """Choose the preset and the settings of a new run. `earlier` is the run that it goes on from."""
    pair_count, is_default = _pair_count(task, overrides, own_train), preset is None and not earlier
    if is_default:
        preset = presets.default_preset(task, overrides, None if own_train is None else pair_count, _layers)
        notice(f"no preset was named, so this run uses {preset}{_WHOSE.get(preset, '')}.")
        if preset == "fewshot" and "method" not in overrides:
            notice(
                f"without a task, or with {option('method', 'nli')}, training starts from an NLI model. "
                "On most tasks that scores higher."
            )
    recipe = presets.resolve(task, preset, overrides, earlier.settings() if earlier else None)
    if recipe.method.reads_out:
        check_label_count(task.labels)
    implied: dict[str, Any] = {}
    if recipe.method.reads_out or (own_train is not None and is_default):
        implied = sized_settings(presets.resolve(task, preset, {"method": recipe.method}), pair_count)
    implied |= {"fine_tune_below": None} if "epochs" in overrides else {}
    implied |= _implied_by_dev_share(recipe, own_train, own_dev) if "dev_share" in overrides else {}
    settings = dataclasses.replace(recipe, **{name: x for name, x in implied.items() if name not in overrides})
    if "method" in overrides and overrides["method"].name != settings.method.name:
        _explain_name(task, settings)
    return preset or (earlier.record().preset if earlier else None), settings


def resumed_recipe(folder: RunFolder, preset: str | None, overrides: Mapping[str, Any]) -> tuple[str | None, Settings]:
    """Take a begun run's own preset and settings, under any that the user names. `check_same_run` compares them."""
    record, stored = folder.record(), folder.settings()
    given = dict(overrides)
    # The KL term's weight decides between these two names, whichever of them was asked for.
    method = given.get("method", stored.method)
    is_renamed = "consistency_weight" in given or method.name == record.settings["method"]
    if is_renamed and method.is_pct_or_cloze and stored.method.is_pct_or_cloze:
        given["method"] = stored.method
    if kept := [f"{name}={value!r}" for name, value in record.changed.items() if name not in given]:
        notice(f"{folder.path} keeps the settings that it began with, among them {', '.join(kept)}.")
    return preset or record.preset, presets.overridden(vars(stored), given)


def _explain_name(task: Task, settings: Settings) -> None:
    """For a new run that was asked for as `pct` and is `cloze`, or the reverse."""
    if len(task.prompt(settings.prompt).templates) < 2:
        raise InputError(
            f"PCT asks each pair in two languages' templates, and the prompt {settings.prompt} of {task.name} has one. "
            f"Add a template, such as templates.de, or train with one question: {option('method', 'cloze')}."
        )
    notice(f"the KL term's weight is {settings.consistency_weight:g}, so this run is named {settings.method.name}.")


def _pair_count(task: Task, overrides: Mapping[str, Any], own_train: pd.DataFrame | None) -> int:
    """How many pairs the run will get. A benchmark is not read yet, and counts as large."""
    asked = Settings(**{name: overrides[name] for name in ("shots", "max_train") if name in overrides})
    counts = [10 * MANY_PAIRS if own_train is None else len(own_train), (asked.shots or 0) * len(task.labels)]
    return min(filter(None, [*counts, asked.max_train]))


def _implied_by_dev_share(recipe: Settings, train: pd.DataFrame | None, dev: pd.DataFrame | None) -> dict[str, Any]:
    if dev is None and (train is not None or recipe.scenario):
        return {} if recipe.needs_dev and not recipe.method.reads_out else {"hold_out": True}
    notice(f"{option('dev_share')} has no effect, since this run's dev pairs are not taken from its training pairs.")
    return {}


def _layers(model: str | Path) -> int:
    return read_config(checkpoint_of(str(model)))["num_hidden_layers"]
