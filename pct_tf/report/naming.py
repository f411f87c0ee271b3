"""Give each system a name that says how it differs from the others."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pct_tf.report import counterparts
from pct_tf.report.result_types import RunSummary
from pct_tf.report.systems import System

_METHODS = {"cloze": "cloze", "bilstm": "BiLSTM", "attention": "attention", "nli": "NLI read-out"}
# The most characters of values in a name, and the most values in a note.
_LONGEST_DETAIL, _MOST_VALUES = 50, 3


def with_names(systems: list[System], both_presets: bool) -> list[System]:
    """Give each system a short name, and lengthen it only where two would be the same."""
    several_models = len({counterparts.model_name(system.results[0]) for system in systems} - {None}) > 1
    return _told_apart([replace(system, series=_series(system, several_models, both_presets)) for system in systems])


def renamed(systems: list[System], names: Mapping[str, str]) -> list[System]:
    """Give systems the user's names, by any name that they are known as. A run's name comes before its method's."""

    def series(system: System) -> str:
        return next((names[key] for key in (system.name, *system.known_as) if key in names), system.series)

    return _told_apart([replace(system, series=series(system)) for system in systems]) if names else systems


def _told_apart(systems: list[System]) -> list[System]:
    # Each gives a text for the name, and perhaps a note.
    details: list[Callable[[System, list[System]], list[str]]] = [
        lambda system, _: [system.preset],
        lambda system, namesakes: _described(system.settings_unlike(namesakes), "settings"),
        _differing_prompt,
        _differing_inputs,
        lambda system, _: [f"{asked} templates" if (asked := system.results[0]["test"].get("templates")) else ""],
        lambda system, _: [", ".join(system.groups) if len(system.groups) < 4 else f"{len(system.groups)} languages"],
        lambda system, _: [str(system.run.get("name") or "")],
        lambda system, namesakes: [f"no. {namesakes.index(system) + 1}"],
    ]
    for detail in details:
        longer = []
        for system in systems:
            namesakes = [other for other in systems if other.name == system.name]
            text, *notes = detail(system, namesakes)
            if text and any(detail(other, namesakes)[0] != text for other in namesakes):
                system = replace(system, series=f"{system.series}, {text}", distinctions=(*system.distinctions, *notes))
            longer.append(system)
        systems = longer
    return systems


def _series(system: System, several_models: bool, both_presets: bool) -> str:
    result, method = system.results[0], str(system.run.get("method") or "model")
    if counterparts.built_in_method(system.run):
        method = _METHODS.get(method, method.upper())
        method = f"matching {method}" if counterparts.is_matching(system.run) else method
        if system.preset == counterparts.FEWSHOT_PRESET:
            method = "fewshot recipe" if method == "cloze" else f"{method}, fewshot recipe"
    origin = system.run.get("origin") or {}
    parts = [
        "imported" if origin.get("imported") else method,
        both_presets and system.preset in counterparts.PAPER_FEWSHOT_PRESETS and system.preset,
        (several_models or origin) and counterparts.model_name(result),
        *counterparts.variants(result),
        counterparts.partly_trained(result) and f"{system.train_rows or 0:,} pairs",
        system.run.get("continued_from") and "fine-tuned",
        system.run.get("by_hand") and "trained by hand",
        result["test"].get("code") and f"scored with code={result['test']['code']}",
        system.run.get("export"),
        result["test"].get("calibrated") and "calibrated",
        result["test"].get("threshold") and "with a threshold",
        result["test"].get("answers") == "vocabulary" and "whole vocabulary",
    ]
    return ", ".join(str(part) for part in parts if part)


def _differing_prompt(system: System, namesakes: list[System]) -> list[str]:
    prompts = [each.run["prompt"] for each in namesakes if "prompt" in each.run]
    if (ours := system.run.get("prompt")) is None:
        return ["prompt unrecorded" if prompts else ""]
    keys = dict.fromkeys(key for each in prompts for key in ours | each if ours.get(key) != each.get(key))
    if not system.run.get("prompt_edits") and any(each.run.get("prompt_edits") for each in namesakes):
        return [""]  # the built-in prompt keeps the plain name
    kinds = dict.fromkeys(key.partition(".")[0] for key in keys)
    return _described({key: ours.get(key) for key in keys}, " and ".join(kinds))


def _differing_inputs(system: System, namesakes: list[System]) -> list[str]:
    """Name the digests of the starting weights, the vectors or the training pairs, where those differ."""

    def inputs(run: RunSummary) -> dict[str, Any]:
        data = run.get("data") or {}
        pairs = data.get("source_hash") or (None if run.get("shots") else data.get("train_hash"))
        return {**(run.get("sources") or {}), "weights": run.get("by_hand"), "training pairs": pairs}

    ours = inputs(system.run).items()
    differing = [(key, value) for key, value in ours if any(inputs(each.run).get(key) != value for each in namesakes)]
    return [", ".join(f"{key} #{value[:6]}" for key, value in differing if value)]


def _described(values: Mapping[str, Any], kind: str) -> list[str]:
    """Give short values as they are, and long ones as a mark with a note that explains it."""
    if len(text := counterparts.describe_settings(values)) <= _LONGEST_DETAIL:
        return [text]
    mark = f"{kind} #{hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:4]}"
    shown = counterparts.describe_settings(dict(list(values.items())[:_MOST_VALUES]))
    more = f", and {len(values) - _MOST_VALUES} more" if len(values) > _MOST_VALUES else ""
    return [mark, f"The {mark}: {shown}{more}."]
