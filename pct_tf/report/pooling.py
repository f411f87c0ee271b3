"""Pool results into systems."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pct_tf.report import counterparts
from pct_tf.report.naming import with_names
from pct_tf.report.result_types import Result
from pct_tf.report.systems import System, seed_of, settings_of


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
    return with_names(systems, both_presets=presets.issuperset(counterparts.PAPER_FEWSHOT_PRESETS))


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
    run = {
        key: value
        for key, value in result["run"].items()
        if key not in ("name", "former_name", "prompt", "prompt_edits")
    }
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
        for key in ("pair_hashes", "scenario", "templates", "answers", "calibrated", "threshold", "code")
    ]


def _training(result: Result) -> list[Any]:
    """Everything about a run's training that its seeds share."""
    run = result["run"]
    data = dict(run.get("data") or {})
    if run.get("shots") or (run.get("changed") or {}).get("max_train"):
        data.pop("train_hash", None)  # the seed may choose the pairs
    # A result from before a setting existed was made with that setting off.
    settings = {key: value for key, value in settings_of(run).items() if value}
    keys = (
        "task",
        "method",
        "own_method",
        "model",
        "preset",
        "shots",
        "changed",
        "origin",
        "sources",
        "by_hand",
        "export",
    )
    # Away from its run, a result of version 2 knows its prompt only by a digest of the task file.
    prompt = run.get("prompt", result.get("basis", {}).get("task"))
    return [*(run.get(key) for key in keys), prompt, settings, data]
