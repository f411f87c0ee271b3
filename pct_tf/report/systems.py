"""Group results into systems. A system is the seeds of one configuration, scored on the same pairs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pct_tf.analysis.results import Result, pair_record
from pct_tf.analysis.scoring import mean_of_known
from pct_tf.analysis.statistics import accuracy_interval, resampled_means
from pct_tf.report import counterparts
from pct_tf.report.counterparts import Counterpart

_METHODS = {"bilstm": "BiLSTM", "attention": "attention"}


@dataclass(frozen=True, eq=False)
class System:
    """One row of a report. Figures are means over seeds, from 0 to 1, for a group or, with None, their average."""

    results: tuple[Result, ...]
    counterpart: Counterpart | None
    # The name without its K, which the points of one curve over K share.
    series: str = ""

    @property
    def name(self) -> str:
        return f"{self.series}, K={self.run['shots']}" if self.run.get("shots") else self.series

    @property
    def run(self) -> dict[str, Any]:
        return self.results[0]["run"]

    @property
    def groups(self) -> list[str]:
        return list(self.results[0]["languages"])

    @property
    def train_rows(self) -> int | None:
        return (self.run.get("data") or {}).get("train_rows")

    @property
    def caveats(self) -> list[str]:
        notes = (note for result in self.results for note in counterparts.caveats(result, self.counterpart))
        return list(dict.fromkeys(notes))

    def accuracy(self, group: str | None = None) -> float:
        return float(np.mean(self._by_seed(group)))

    def deviation(self, group: str | None = None) -> float | None:
        return float(np.std(self._by_seed(group), ddof=1)) if len(self.results) > 1 else None

    def macro_f1(self, group: str | None = None) -> float:
        return float(np.mean([scores["macro_f1"] for scores in self._scores(group)]))

    def recall(self, label: str, group: str | None = None) -> float | None:
        return mean_of_known([scores["per_label"].get(label) for scores in self._scores(group)])

    def interval(self, group: str | None = None) -> list[float]:
        """The 95% interval of the accuracy, over the choice of test pairs with the seeds held fixed."""
        groups = self.groups if group is None else [group]
        clusters = [self.pairs(each)[1] for each in groups]
        replicates = np.nanmean(self._replicates[:, [self.groups.index(each) for each in groups]], axis=1)
        distinct = len(np.unique(np.concatenate(clusters)))
        return accuracy_interval(replicates, self.accuracy(group), min(map(len, clusters)), distinct)

    def published(self, group: str | None = None) -> float | None:
        if self.counterpart is None:
            return None
        return self.counterpart.average if group is None else self.counterpart.accuracy.get(group)

    def difference(self, group: str | None = None) -> float | None:
        """The accuracy minus the published one, over the languages that both have."""
        published = self.published(group)
        if self.counterpart is None or self.counterpart.obstacle or published is None:
            return None
        groups = self.counterpart.accuracy if group is None else [group]
        return float(np.mean([self.accuracy(each) for each in groups])) - published

    def pairs(self, group: str) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the share of seeds that answered it rightly, and its premise cluster."""
        records = [pair_record(result, group) for result in self.results]
        return np.mean([right for right, _ in records], axis=0), records[0][1]

    def confusion(self) -> np.ndarray:
        """The confusion matrix, summed over all languages and seeds."""
        matrices = [np.array(result["confusion"]) for result in self.results]
        width = max(matrix.shape[1] for matrix in matrices)
        return np.sum([np.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))) for matrix in matrices], axis=0)

    @cached_property
    def _replicates(self) -> np.ndarray:
        right, clusters = zip(*map(self.pairs, self.groups), strict=True)
        return resampled_means(right, clusters)

    def _scores(self, group: str | None) -> list[dict[str, Any]]:
        return [result if group is None else result["languages"][group] for result in self.results]

    def _by_seed(self, group: str | None) -> list[float]:
        return [scores["average" if group is None else "accuracy"] for scores in self._scores(group)]


def gather_systems(results: Sequence[Result], known: Sequence[Result]) -> list[System]:
    """Group results by configuration, and name each group. `known` holds the runs that they may have fine-tuned."""
    found: list[tuple[str, list[Result]]] = []
    for result in results:
        parent = counterparts.parent_of(result, known)
        origin = _training(parent) if parent else result["run"].get("continued_from")
        test = {key: value for key, value in result["test"].items() if key != "sample_seed"}
        key = json.dumps([_training(result), origin, test], sort_keys=True)
        # A second run of one seed is no further sample of the seeds' spread, so it starts a row of its own.
        for other, seeds in found:
            if other == key and all(each["run"].get("seed") != result["run"].get("seed") for each in seeds):
                seeds.append(result)
                break
        else:
            found.append((key, [result]))
    return _named(
        [
            System(tuple(seeds), counterparts.find_counterpart(seeds[0], counterparts.parent_of(seeds[0], known)))
            for _, seeds in found
        ]
    )


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    """A run's settings but for its seed, with the class and settings of a user's method."""
    own = run.get("own_method") or {}
    values = {**(run.get("settings") or {}), **(own.get("settings") or {}), "class": own.get("class")}
    return {key: value for key, value in values.items() if key != "seed"}


def _training(result: Result) -> list[Any]:
    """Everything about a run's training that its seeds share."""
    run = result["run"]
    data = dict(run.get("data") or {})
    if run.get("shots") or (run.get("changed") or {}).get("max_train"):
        data.pop("train_hash", None)  # the seed may choose the pairs
    # A result from before a setting existed was made with that setting off.
    settings = {key: value for key, value in _settings(run).items() if value}
    keys = ("task", "method", "own_method", "model", "preset", "shots", "changed")
    return [*(run.get(key) for key in keys), settings, data]


def _named(systems: list[System]) -> list[System]:
    """Give each system a short name, and lengthen it only where two would be the same."""
    several_models = len({counterparts.model_name(system.results[0]) for system in systems} - {None}) > 1
    systems = [replace(system, series=_series(system, several_models)) for system in systems]
    details: list[Callable[[System, list[System]], str]] = [
        lambda system, _: system.run.get("preset") or "",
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


def _series(system: System, several_models: bool) -> str:
    result, method = system.results[0], str(system.run.get("method") or "model")
    if counterparts.built_in_method(system.run):
        fewshot = system.run.get("preset") == counterparts.FEWSHOT_PRESET
        method = "fewshot recipe" if fewshot else _METHODS.get(method, method.upper())
    parts = [
        method,
        several_models and counterparts.model_name(result),
        *counterparts.variants(result),
        counterparts.partly_trained(result) and f"{system.train_rows or 0:,} pairs",
        system.run.get("continued_from") and "fine-tuned",
        result["test"].get("calibrated") and "calibrated",
        result["test"].get("answers") == "vocabulary" and "whole vocabulary",
    ]
    return ", ".join(part for part in parts if part)


def _differing_settings(system: System, namesakes: list[System]) -> str:
    others = [_settings(other.run) for other in namesakes]
    differing = {
        key: value
        for key, value in _settings(system.run).items()
        if any((other.get(key) or None) != (value or None) for other in others)
    }
    text = counterparts.describe_settings(differing)
    return text if len(text) <= 50 else ""
