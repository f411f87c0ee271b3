"""Pool results into systems, and name the systems."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pct_tf.analysis.results import Result
from pct_tf.report import counterparts
from pct_tf.report.systems import System, seed_of, settings_of

_METHODS = {"bilstm": "BiLSTM", "attention": "attention", "nli": "NLI read-out"}


def gather_systems(results: Sequence[Result], known: Sequence[Result]) -> list[System]:
    """Group results by configuration, and name each group. `known` holds all the results of the report."""
    copies: dict[str, list[Result]] = {}
    for result in results:
        copies.setdefault(_identity(result), []).append(result)
    # Seeds of one precision find each other first, so that a full set in each precision stays two systems.
    pools = _pooled([[each[0]] for each in copies.values()], lambda result: _configuration(result, known))
    pools = _pooled(pools, lambda result: _configuration(counterparts.without_precision(result), known))
    systems = []
    for pool in pools:
        seeds = sorted(pool, key=seed_of)
        counterpart = counterparts.find_counterpart(seeds[0], counterparts.parent_of(seeds[0], known))
        names = dict.fromkeys(copy["run"].get("name") for result in seeds for copy in copies[_identity(result)])
        systems.append(System(tuple(seeds), counterpart, tuple(filter(None, names))))
    presets = {result["run"].get("preset") for result in known}
    return _named(systems, both_presets=presets.issuperset(counterparts.PAPER_FEWSHOT_PRESETS))


def _pooled(pools: list[list[Result]], key_of: Callable[[Result], str]) -> list[list[Result]]:
    """Join the pools that have the same key. A repeated seed is no new sample of the spread, so it stays apart."""
    joined: list[tuple[str, list[Result]]] = []
    for pool in pools:
        key = key_of(pool[0])
        for other, members in joined:
            if other == key and set(map(seed_of, members)).isdisjoint(map(seed_of, pool)):
                members += pool
                break
        else:
            joined.append((key, list(pool)))
    return [members for _, members in joined]


def _identity(result: Result) -> str:
    """A key that a result shares with its copies, whatever the run's folder and the test file are called."""
    run = {key: value for key, value in result["run"].items() if key not in ("name", "former_name")}
    return json.dumps([run, _testing(result), result["pairs"]], sort_keys=True)


def _configuration(result: Result, known: Sequence[Result]) -> str:
    """A key that the seeds of one system share."""
    parent = counterparts.parent_of(result, known)
    origin = _training(counterparts.without_precision(parent)) if parent else result["run"].get("continued_from")
    return json.dumps([_training(result), origin, _testing(result)], sort_keys=True)


def _testing(result: Result) -> list[Any]:
    """Which pairs were scored, and how they were asked."""
    return [
        result["test"].get(key)
        for key in ("pair_hashes", "scenario", "templates", "answers", "calibrated", "threshold")
    ]


def _training(result: Result) -> list[Any]:
    """Everything about a run's training that its seeds share."""
    run = result["run"]
    data = dict(run.get("data") or {})
    if run.get("shots") or (run.get("changed") or {}).get("max_train"):
        data.pop("train_hash", None)  # the seed may choose the pairs
    # A result from before a setting existed was made with that setting off.
    settings = {key: value for key, value in settings_of(run).items() if value}
    keys = ("task", "method", "own_method", "model", "preset", "shots", "changed", "origin", "export")
    return [*(run.get(key) for key in keys), settings, data]


def _named(systems: list[System], both_presets: bool) -> list[System]:
    """Give each system a short name, and lengthen it only where two would be the same."""
    several_models = len({counterparts.model_name(system.results[0]) for system in systems} - {None}) > 1
    systems = [replace(system, series=_series(system, several_models, both_presets)) for system in systems]
    details: list[Callable[[System, list[System]], str]] = [
        lambda system, _: system.preset,
        _differing_settings,
        lambda system, _: ", ".join(system.groups) if len(system.groups) < 4 else f"{len(system.groups)} languages",
        lambda system, _: str(system.run.get("name") or ""),
        lambda system, namesakes: f"no. {namesakes.index(system) + 1}",
    ]
    for detail in details:
        renamed = []
        for system in systems:
            namesakes = [other for other in systems if other.name == system.name]
            text = detail(system, namesakes)
            telling = text and any(detail(other, namesakes) != text for other in namesakes)
            renamed.append(replace(system, series=f"{system.series}, {text}") if telling else system)
        systems = renamed
    return systems


def _series(system: System, several_models: bool, both_presets: bool) -> str:
    result, method = system.results[0], str(system.run.get("method") or "model")
    if counterparts.built_in_method(system.run):
        method = (
            "fewshot recipe" if system.preset == counterparts.FEWSHOT_PRESET else _METHODS.get(method, method.upper())
        )
    origin = system.run.get("origin") or {}
    parts = [
        "imported" if origin.get("imported") else method,
        both_presets and system.preset in counterparts.PAPER_FEWSHOT_PRESETS and system.preset,
        (several_models or origin) and counterparts.model_name(result),
        *counterparts.variants(result),
        counterparts.partly_trained(result) and f"{system.train_rows or 0:,} pairs",
        system.run.get("continued_from") and "fine-tuned",
        system.run.get("export"),
        result["test"].get("calibrated") and "calibrated",
        result["test"].get("threshold") and "with a threshold",
        result["test"].get("answers") == "vocabulary" and "whole vocabulary",
    ]
    return ", ".join(part for part in parts if part)


def _differing_settings(system: System, namesakes: list[System]) -> str:
    text = counterparts.describe_settings(system.settings_unlike(namesakes))
    return text if len(text) <= 50 else ""
