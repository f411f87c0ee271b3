"""A system is the seeds of one configuration, scored on the same pairs. This file computes its figures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pct_tf.report import counterparts
from pct_tf.report.counterparts import Counterpart
from pct_tf.report.result_types import Result, RunSummary
from pct_tf.report.results import pair_record
from pct_tf.report.scoring import collapsed_groups, mean_of_known
from pct_tf.report.statistics import accuracy_interval, interval_with_seeds, resampled_means
from pct_tf.tasks.method import LEXICAL_METHODS


@dataclass(frozen=True, eq=False)
class System:
    """One row of a report. Figures are means over seeds, from 0 to 1, for a group or, with None, their average."""

    results: tuple[Result, ...]
    counterpart: Counterpart | None
    # The names of its runs, with those of their copies.
    run_names: tuple[str, ...]
    # The name without its K, which the points of one curve over K share.
    series: str = ""
    # Notes on how it differs from systems of the same method, where its name has no room for that.
    distinctions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.series}, K={self.shots}" if self.shots else self.series

    @property
    def known_as(self) -> list[str]:
        """The names by which a user may choose it, as the baseline or to rename it."""
        stems = [re.sub(r"-seed\d+$", "", name) for name in self.run_names]
        return [str(name) for name in (*self.run_names, *stems, self.run.get("method"), self.name) if name]

    @property
    def shots(self) -> int:
        return self.run.get("shots") or 0

    @property
    def preset(self) -> str:
        return self.run.get("preset") or ""

    @property
    def recipe(self) -> str:
        """What systems must share to be ranked: their preset. Those of the word-vector models count as one."""
        return "word vectors" if counterparts.built_in_method(self.run) in LEXICAL_METHODS else self.preset

    @property
    def run(self) -> RunSummary:
        return self.results[0]["run"]

    @property
    def has_head_start(self) -> bool:
        """Whether it began as a trained classifier, and so has learned from pairs that the other systems lack."""
        return bool(self.run.get("origin"))

    @property
    def groups(self) -> list[str]:
        return list(self.results[0]["languages"])

    @property
    def train_rows(self) -> int | None:
        return (self.run.get("data") or {}).get("train_rows")

    @cached_property
    def collapsed(self) -> list[str]:
        """The groups in which some seed gave one label to nearly every pair."""
        found = {group for result in self.results for group in collapsed_groups(result)}
        return [group for group in self.groups if group in found]

    @property
    def caveats(self) -> list[str]:
        seeds: dict[str, list[str]] = {}
        for result in self.results:
            seeds.setdefault(settings_of(result["run"]).get("precision", "float32"), []).append(str(seed_of(result)))
        results = map(counterparts.without_precision, self.results) if len(seeds) > 1 else self.results
        notes = [note for result in results for note in counterparts.caveats(result, self.counterpart)]
        if len(seeds) > 1:
            uses = (f"{name} for seed{'s' * (len(each) > 1)} {', '.join(each)}" for name, each in seeds.items())
            notes.append(f"The seeds differ in precision: {'; '.join(uses)}.")
        if self.collapsed:
            who = "At least one seed gave" if len(self.results) > 1 else "Gave"
            notes.append(f"{who} one label to nearly every pair in {', '.join(self.collapsed)}.")
        return list(dict.fromkeys([*notes, *self.distinctions]))

    def settings_unlike(self, others: Sequence["System"]) -> dict[str, Any]:
        """The settings that all its seeds share, and in which some other system differs."""
        ours, theirs = [settings_of(each["run"]) for each in self.results], [settings_of(each.run) for each in others]
        return {
            key: value
            for key, value in ours[0].items()
            if all(each.get(key) == value for each in ours)
            and any((each.get(key) or None) != (value or None) for each in theirs)
        }

    def each_seed(self) -> list["System"]:
        """Split it into systems of one seed each."""
        return [replace(self, results=(result,)) for result in self.results]

    def by_seed(self, group: str | None = None) -> list[float]:
        return [scores["average" if group is None else "accuracy"] for scores in self._scores(group)]

    def accuracy(self, group: str | None = None) -> float:
        return float(np.mean(self.by_seed(group)))

    def deviation(self, group: str | None = None) -> float | None:
        return float(np.std(self.by_seed(group), ddof=1)) if len(self.results) > 1 else None

    def macro_f1(self, group: str | None = None) -> float:
        return float(np.mean([scores["macro_f1"] for scores in self._scores(group)]))

    def recall(self, label: str, group: str | None = None) -> float | None:
        return mean_of_known([scores["per_label"].get(label) for scores in self._scores(group)])

    def interval(self, group: str | None = None) -> list[float]:
        """The 95% interval of the accuracy, over the choice of test pairs with the seeds held fixed."""
        if len(self.results) == 1:
            # Drawn again, with the premises in another order, it would differ a little from what `evaluate` printed.
            return self._scores(group)[0]["interval"]
        groups = self.groups if group is None else [group]
        clusters = [self.pairs(each)[1] for each in groups]
        replicates = np.nanmean(self._replicates[:, [self.groups.index(each) for each in groups]], axis=1)
        distinct = len(np.unique(np.concatenate(clusters)))
        return accuracy_interval(replicates, self.accuracy(group), min(map(len, clusters)), distinct)

    def overall_interval(self) -> list[float] | None:
        """The 95% interval of the average, over the choice of both test pairs and seeds. None with one seed."""
        right, clusters = zip(*map(self.pairs, self.groups), strict=True)
        return interval_with_seeds(self.accuracy(), right, clusters, self.by_seed())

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

    def _scores(self, group: str | None) -> list[Mapping[str, Any]]:
        return [result if group is None else result["languages"][group] for result in self.results]


def seed_of(result: Result) -> int:
    return result["run"].get("seed") or 0


def settings_of(run: RunSummary) -> dict[str, Any]:
    """A run's settings but for its seed, with the class, code and settings of a user's method."""
    own = run.get("own_method") or {}
    values = {**(run.get("settings") or {}), **(own.get("settings") or {}), "class": own.get("class")}
    values |= {"code": own.get("code")}
    return {key: value for key, value in values.items() if key != "seed"}
