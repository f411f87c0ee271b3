"""Recipes by name. docs/method.md gives the source of each."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from pct_tf.errors import InputError, option, unknown
from pct_tf.tasks.edits import edited_keys, passes_over_edits
from pct_tf.tasks.method import METHODS, as_method
from pct_tf.tasks.settings import NLI_MODEL, PIECE_MODEL, Settings, from_mapping
from pct_tf.tasks.task import Task

# The paper has one recipe for its base model, with 12 layers, and another for its large ones, with 24.
_LARGE_LAYERS = 24

_RMSPROP = {"optimizer": "rmsprop", "schedule": "constant", "batch_size": 32}
_PCT_FEWSHOT = {"learning_rate": 2e-5, "batch_size": 32, "epochs": 50, "warmup": 0.1, "final_rate": 0.1}
_ZHAO = {
    "learning_rate": 1e-5,
    "schedule": "constant",
    "epochs": 50,
    "max_length": 256,
    "keep": "best",
    "recut_batches": True,
}
_ZHAO_PROMPT = {**_ZHAO, "batch_size": 12, "l2": 0.01, "clip_norm": 1.0, "softmax": "labels"}
_DALLI = {"model": PIECE_MODEL, "batch_size": 128, "schedule": "plateau", "keep": "best", "epochs": 1000}
_MATCHING = {**_DALLI, "matching": True, "code_switching": 0.5, "schedule": "linear", "warmup": 0.03}
_FROM_CLASSIFIER = {
    "batch_size": 16,
    "warmup": 0.1,
    "clip_norm": 1.0,
    "recut_batches": True,
    "freeze_embeddings": True,
    "balance_labels": True,
    "auto_bfloat16": True,
    "search": True,
}
# The settings of an imported run, which serve when another run goes on from it.
IMPORTED = {**_FROM_CLASSIFIER, "method": "ft", "epochs": 3, "learning_rate": 2e-5}

PRESETS: dict[str, Mapping[str, Any]] = {
    "paper-fullshot": {"learning_rate": 5e-5, "batch_size": 64, "epochs": 2, "warmup": 0.1},
    "paper-large": {**_RMSPROP, "model": "FacebookAI/xlm-roberta-large", "learning_rate": 5e-6, "epochs": 1},
    "paper-fewshot": {**_PCT_FEWSHOT, "keep": "best"},
    "authors-fewshot": {**_PCT_FEWSHOT, "keep": "last", "prompt": "authors"},
    # From the authors' PAWS-X script. The paper gives only its general recipe, `paper-fullshot`.
    "paper-pawsx": {**_RMSPROP, "learning_rate": 5e-5, "epochs": 8, "keep": "best"},
    "authors-code": {**_RMSPROP, "learning_rate": 5e-5, "epochs": 2, "prompt": "authors"},
    "ft-fewshot": {**_ZHAO, "method": "ft", "batch_size": 32},
    "dp-fewshot": {**_ZHAO_PROMPT, "method": "dp", "prompt": "discrete"},
    "sp-fewshot": {**_ZHAO_PROMPT, "method": "sp", "prompt": "soft"},
    "mp-fewshot": {**_ZHAO_PROMPT, "method": "mp", "prompt": "mixed"},
    "fewshot": {
        "prompt": "wordless",
        "softmax": "labels",
        "freeze_embeddings": True,
        "match_share": 0.8,
        "fit_match_share": True,
        "balance_labels": True,
        "fresh_templates": True,
        "recut_batches": True,
        "batch_size": 8,
        "learning_rate": 1e-5,
        "schedule": "constant",
        "epochs": 10,
        "calibration_pairs": 200,
        "search": True,
    },
    # sizing.py gives it epochs when there are pairs enough.
    "nli": {
        **_FROM_CLASSIFIER,
        "method": "nli",
        "model": NLI_MODEL,
        "max_length": 256,
        "epochs": 0,
        "learning_rate": 5e-5,
        "freeze_layers": 0.5,
        "dev_share": 0.15,
        "keep": "best",
    },
    "bilstm": {**_MATCHING, "method": "bilstm", "learning_rate": 1.5e-3, "epochs": 3},
    "attention": {**_MATCHING, "method": "attention", "learning_rate": 1.5e-3, "epochs": 4},
    # Table 4.3 of the dissertation.
    "dalli-bilstm": {**_DALLI, "method": "bilstm", "learning_rate": 0.01, "dropout": 0.5},
    "dalli-attention": {**_DALLI, "method": "attention", "optimizer": "adagrad", "learning_rate": 0.1, "dropout": 0.3},
}
# They describe the earlier run's data, not its model.
_NOT_INHERITED = ("shots", "max_train", "train_languages", "corpus", "scenario", "hold_out", "fine_tune_below")
# Settings that matter only where a pair is asked in two templates.
_OF_TWO_QUESTIONS = {"consistency_weight", "template_sampling"}
# The `fewshot` recipe takes this prompt where it can, in place of `wordless`, which has no second question.
_TWO_QUESTION_PROMPT = "answer"
# Every report shows these, so they never count as changes to a preset.
_ALWAYS_SHOWN = ("seed", "method", "model", "shots", "continue_from", "vectors")


def check_preset(name: str | None) -> None:
    if name is not None and name not in PRESETS:
        raise unknown("preset", name, PRESETS)


def default_preset(
    task: Task, overrides: Mapping[str, Any], own_pairs: int | None, count_layers: Callable[[str], int]
) -> str:
    """The preset of a run that names none. `own_pairs` is the size of the user's file, if there is one."""
    method = as_method(overrides.get("method", "pct" if task.has_prompt else "nli"))
    is_plain = method.is_pct_or_cloze and not _OF_TWO_QUESTIONS & overrides.keys()
    if own_pairs is None and "shots" in overrides:
        return method.fullshot_preset or "authors-fewshot"
    if own_pairs is not None and ("shots" in overrides or own_pairs <= (MANY_PAIRS if is_plain else FEW_PAIRS)):
        return method.fewshot_preset or "fewshot"
    if method.fullshot_preset:
        return method.fullshot_preset
    if "model" in overrides and count_layers(overrides["model"]) >= _LARGE_LAYERS:
        return "paper-large"
    return "paper-pawsx" if task.benchmark == "pawsx" else "paper-fullshot"


def resolve(task: Task, preset: str | None, overrides: Mapping[str, Any], earlier: Settings | None = None) -> Settings:
    """Apply, in order: the defaults, the settings of the `earlier` run being continued, the preset, `overrides`."""
    check_preset(preset)
    values = {name: value for name, value in (vars(earlier) if earlier else {}).items() if name not in _NOT_INHERITED}
    values |= PRESETS[preset] if preset else {}
    if earlier:
        values["model"] = earlier.model
    method = as_method(overrides.get("method", values.get("method", "pct")))
    if method.prompt and not earlier:
        values["prompt"] = method.prompt
    names_cloze = "method" in overrides and method == METHODS["cloze"]
    if preset == "fewshot" and method.cross_lingual and not names_cloze and _adds_second_question(task, overrides):
        values["prompt"] = _TWO_QUESTION_PROMPT
    # A preset's prompt is a preference: a task that lacks it, or whose edits it ignores, is asked in its own words.
    name = values.get("prompt", "")
    if name not in task.prompts or (not (earlier and name == earlier.prompt) and passes_over_edits(task, name)):
        values["prompt"] = "default"
    if names_cloze and _templates(task, overrides.get("prompt", values["prompt"])) > 1:
        values["consistency_weight"] = 0.0
    if overrides.get("vectors") or not method.is_lexical:
        values["code_switching"] = 0.0
    if overrides.get("schedule") == "plateau" and method.is_lexical:
        values["warmup"] = 0.0
    settings = overridden(values, overrides)
    if method.has_mask and not task.has_prompt:
        raise InputError(
            f"the method {method.name} needs a task with label words and a template: give one with "
            f"{option('task', flag='--task FILE')}. The methods nli and ft need none."
        )
    prompt = task.prompt(settings.prompt)
    if settings.match_share and not (method.has_mask and prompt.masks_between_sentences):
        if "match_share" in overrides:
            raise InputError(
                f"{option('match_share')} needs a cloze method, and {{mask}} between the sentences in every template."
            )
        settings = dataclasses.replace(settings, match_share=0.0)
    if earlier and not (
        settings.model == earlier.model
        and (method.name == earlier.method.name or (method.is_pct_or_cloze and earlier.method.is_pct_or_cloze))
    ):
        raise InputError(
            f"{settings.continue_from} is a {earlier.method.name} run of {earlier.model}, "
            "and can only be continued as one."
        )
    return with_true_name(task, settings)


def overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Apply the user's flags. Setting `match_share` or `precision` also turns off its automatic choice."""
    exact = {"fit_match_share": False} if "match_share" in overrides else {}
    exact |= {"auto_bfloat16": False} if "precision" in overrides else {}
    return from_mapping(Settings, {**values, **exact, **overrides})


def with_true_name(task: Task, settings: Settings) -> Settings:
    """Name the method `pct` if the run has both questions and the KL term, and `cloze` if it lacks either."""
    if not settings.method.is_pct_or_cloze:
        return settings
    is_pct = settings.consistency_weight > 0 and _templates(task, settings.prompt) > 1
    return dataclasses.replace(settings, method=METHODS["pct" if is_pct else "cloze"])


def _adds_second_question(task: Task, overrides: Mapping[str, Any]) -> bool:
    """Whether the `fewshot` recipe leaves the task's `wordless` prompt. An edited one is left only on request."""
    is_requested = bool({"method", *_OF_TWO_QUESTIONS} & overrides.keys())
    if "wordless" not in task.prompts:
        return True
    is_available = _TWO_QUESTION_PROMPT in task.prompts and not edited_keys(task, "wordless")
    return _templates(task, "wordless") < 2 and (is_requested or is_available)


def _templates(task: Task, prompt: str) -> int:
    """Count the templates of the named prompt or, if the task lacks it, of the default one."""
    return len(task.prompts.get(prompt, task.prompt()).templates)


def changed_settings(task: Task, preset: str | None, settings: Settings) -> dict[str, Any]:
    """The settings in which a run differs from its preset."""
    shown = {name: getattr(settings, name) for name in _ALWAYS_SHOWN}
    if settings.method.is_pct_or_cloze and "method" not in PRESETS.get(preset or "", {}):
        del shown["method"]  # the name follows from the changes, and must not hide them
    plain = resolve(task, preset, shown).to_json()
    return {name: value for name, value in settings.to_json().items() if name != "method" and value != plain[name]}


# A user's file between these sizes gets about the updates that the `fewshot` recipe makes at the first, and the
# paper's full-shot recipe at the second.
FEW_PAIRS, MANY_PAIRS = 1000, 40_000
_UPDATES, _SMALL_BATCH, _LARGE_BATCH = 1250, 8, 64

FEWEST_FOR_FINE_TUNING = 400
_FINE_TUNING_EPOCHS, _MOST_DEV_PAIRS = 3, 1500
# The read-out is fitted on at most this many pairs, since its cost grows with the cube of their number.
MOST_READ_OUT_PAIRS = 2000
# Up to that size, fine-tuning a task that the read-out has half learned gains little, and harms other languages.
_HALF_LEARNED = 0.5


def sized_settings(recipe: Settings, pairs: int) -> dict[str, Any]:
    """The values that take the place of the recipe's own."""
    if recipe.method.reads_out:
        if pairs < FEWEST_FOR_FINE_TUNING:
            return {"epochs": 0}
        share = min(recipe.dev_share, _MOST_DEV_PAIRS / pairs)
        below = _HALF_LEARNED if pairs <= MOST_READ_OUT_PAIRS else None
        return {"epochs": _FINE_TUNING_EPOCHS, "dev_share": float(f"{share:.2g}"), "fine_tune_below": below}
    if recipe.method.is_lexical and pairs * recipe.epochs < _UPDATES * recipe.batch_size:
        # Small batches and more epochs, so that a small file still gets about so many updates.
        batch_size = min(max(pairs * recipe.epochs // _UPDATES, 2 * _SMALL_BATCH), recipe.batch_size)
        return {"batch_size": batch_size, "epochs": min(max(_UPDATES * batch_size // pairs, recipe.epochs), 20)}
    if recipe.method.is_lexical or not FEW_PAIRS < pairs <= MANY_PAIRS:
        return {}
    epochs = max(math.ceil(_UPDATES * _SMALL_BATCH / pairs), 2)
    batch_size = min(max(2 * pairs // _UPDATES, _SMALL_BATCH), _LARGE_BATCH)
    rate = recipe.learning_rate * math.sqrt(batch_size / recipe.batch_size)
    return {"epochs": epochs, "batch_size": batch_size, "learning_rate": float(f"{rate:.2g}")}
