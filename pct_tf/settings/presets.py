"""Recipes by name. docs/method.md gives the source of each."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pct_tf.errors import InputError, unknown
from pct_tf.settings.settings import LEXICAL_METHODS, Settings, from_mapping
from pct_tf.tasks import Task

# A user's file with at most this many pairs gets a few-shot recipe unless a preset is named.
FEW_PAIRS = 1000

_RMSPROP = {"optimizer": "rmsprop", "schedule": "constant", "batch_size": 32}
_ZHAO = {
    "learning_rate": 1e-5,
    "schedule": "constant",
    "epochs": 50,
    "max_length": 256,
    "keep": "best",
    "recut_batches": True,
}
_ZHAO_PROMPT = {**_ZHAO, "batch_size": 12, "l2": 0.01, "clip_norm": 1.0, "softmax": "labels"}
_WORD_VECTORS = {"hidden_size": 200, "batch_size": 128, "schedule": "plateau", "keep": "best"}
_BILSTM, _ATTENTION = ({**_WORD_VECTORS, "method": method} for method in ("bilstm", "attention"))

PRESETS: dict[str, Mapping[str, Any]] = {
    "paper-fullshot": {"learning_rate": 5e-5, "batch_size": 64, "epochs": 2, "warmup": 0.1},
    "paper-large": {**_RMSPROP, "model": "FacebookAI/xlm-roberta-large", "learning_rate": 5e-6, "epochs": 1},
    "paper-fewshot": {
        "learning_rate": 2e-5,
        "batch_size": 32,
        "epochs": 50,
        "warmup": 0.1,
        "final_rate": 0.1,
        "keep": "best",
    },
    "paper-pawsx": {**_RMSPROP, "learning_rate": 5e-5, "epochs": 8, "keep": "best"},
    "authors-code": {**_RMSPROP, "learning_rate": 5e-5, "epochs": 2},
    "ft-fewshot": {**_ZHAO, "method": "ft", "batch_size": 32},
    "dp-fewshot": {**_ZHAO_PROMPT, "method": "dp", "prompt": "discrete"},
    "sp-fewshot": {**_ZHAO_PROMPT, "method": "sp", "prompt": "soft"},
    "mp-fewshot": {**_ZHAO_PROMPT, "method": "mp", "prompt": "mixed"},
    "fewshot": {
        "prompt": "wordless",
        "softmax": "labels",
        "freeze_embeddings": True,
        "match_share": 0.8,
        "fresh_templates": True,
        "recut_batches": True,
        "batch_size": 8,
        "learning_rate": 1e-5,
        "schedule": "constant",
        "epochs": 10,
        "calibration_pairs": 200,
    },
    "bilstm": {**_BILSTM, "learning_rate": 2e-3, "epochs": 10},
    "attention": {**_ATTENTION, "learning_rate": 1e-3, "epochs": 10},
    # Table 4.3 of the dissertation.
    "dalli-bilstm": {**_BILSTM, "learning_rate": 0.01, "dropout": 0.5, "epochs": 1000},
    "dalli-attention": {**_ATTENTION, "optimizer": "adagrad", "learning_rate": 0.1, "dropout": 0.3, "epochs": 1000},
}
_PROMPT_OF_METHOD = {"sp": "soft", "mp": "mixed"}
# They describe the earlier run's data, not its model.
_NOT_INHERITED = ("shots", "max_train", "train_languages", "corpus", "scenario")


def check_preset(name: str | None) -> None:
    if name is not None and name not in PRESETS:
        raise unknown("preset", name, PRESETS)


def default_preset(task: Task, overrides: Mapping[str, Any], own_pairs: int | None) -> str:
    """The recipe for a run that names none. `own_pairs` is the size of the user's file, if there is one."""
    method = overrides.get("method", "pct")
    if method in LEXICAL_METHODS:
        return method
    if "shots" in overrides or (own_pairs is not None and own_pairs <= FEW_PAIRS):
        if method in ("ft", "dp", "sp", "mp"):
            return f"{method}-fewshot"
        return "paper-fewshot" if own_pairs is None else "fewshot"
    return fullshot_preset(task.benchmark, overrides.get("model"))


def fullshot_preset(benchmark: str | None, model: str | Path | None) -> str:
    """The paper has one recipe for its large models, which are known here by their names."""
    if model and "large" in Path(model).name:
        return "paper-large"
    return "paper-pawsx" if benchmark == "pawsx" else "paper-fullshot"


def resolve(task: Task, preset: str | None, overrides: Mapping[str, Any], earlier: Settings | None = None) -> Settings:
    """The defaults, then the settings of the `earlier` run being continued, then the preset, then `overrides`."""
    check_preset(preset)
    values = {
        name: value for name, value in (earlier.to_json() if earlier else {}).items() if name not in _NOT_INHERITED
    }
    values |= PRESETS[preset] if preset else {}
    if earlier:
        values["model"] = earlier.model
    method = overrides.get("method", values.get("method", "pct"))
    if method in _PROMPT_OF_METHOD and not earlier:
        values["prompt"] = _PROMPT_OF_METHOD[method]
    # A preset's prompt is a preference: a task that lacks it is asked in its own words.
    if values.get("prompt") not in task.prompts:
        values.pop("prompt", None)
    settings = from_mapping(Settings, {**values, **overrides})
    prompt = task.prompt(settings.prompt)
    if settings.match_share and (settings.is_lexical or method == "ft" or not prompt.masks_between_sentences):
        if "match_share" in overrides:
            raise InputError("--match-share needs a cloze method, and {mask} between the sentences in every template.")
        settings = dataclasses.replace(settings, match_share=0.0)
    if earlier and (settings.method, settings.model) != (earlier.method, earlier.model):
        raise InputError(
            f"{settings.continue_from} is a {earlier.method} run of {earlier.model}, and can only be continued as one."
        )
    return settings


def changed_settings(task: Task, preset: str | None, settings: Settings) -> dict[str, Any]:
    """What sets a run apart from its recipe, other than what every report shows anyway."""
    shown = {name: getattr(settings, name) for name in ("seed", "method", "model", "shots", "continue_from", "vectors")}
    recipe = resolve(task, preset, shown).to_json()
    return {name: value for name, value in settings.to_json().items() if value != recipe[name]}
