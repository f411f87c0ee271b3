"""Choose each system's baseline, and test the difference between the two."""

from dataclasses import dataclass

import numpy as np

from pct_tf.report import counterparts
from pct_tf.report.statistics import interval_with_seeds, paired_bootstrap, paired_t_test, welch_t_test
from pct_tf.report.systems import System


@dataclass(frozen=True)
class Comparison:
    """`system` minus `baseline`, over the groups that both were scored on. A test that cannot be made is None."""

    system: System
    baseline: System
    groups: tuple[str, ...]
    difference: float
    t_test_p: float | None
    seeds_p: float | None
    interval: list[float] | None
    bootstrap_p: float | None
    # `interval` is for the choice of test pairs alone. This one also counts the spread between seeds.
    overall_interval: list[float] | None

    @property
    def verdict(self) -> str:
        if self.overall_interval is None:
            has_seeds = min(len(self.system.results), len(self.baseline.results)) > 1
            return f"cannot be judged: {'too few pairs' if has_seeds else 'one seed'}"
        low, high = self.overall_interval
        return "better" if low > 0 else "worse" if high < 0 else "not shown"

    @property
    def collapsed_groups(self) -> list[str]:
        """The compared groups in which either system gave one label to nearly every pair."""
        return [group for group in self.groups if group in self.system.collapsed + self.baseline.collapsed]


def compare_systems(systems: list[System], baseline: str | None) -> tuple[Comparison, ...]:
    """Test each system against the one that `baseline` names, or by default against plain PCT at the same K."""
    pairings = []
    for system in systems:
        if baseline is None:
            candidates = [other for other in systems if other.shots == system.shots and _fair(system, other)]
        else:
            candidates = [other for other in systems if baseline in other.known_as and _overlap(system, other)]
        same_preset = [other for other in candidates if other.preset == system.preset and (baseline or _is_pct(other))]
        # A preset's plain PCT is the baseline of its variants, and is itself tested against the plainest of all.
        nearest = _nearest(system, candidates, same_preset)
        if nearest is system:
            nearest = _nearest(system, candidates, [])
        if nearest not in (None, system):
            pairings.append((system, nearest))
    if baseline is None and not pairings:
        pairings = [(system, systems[0]) for system in systems[1:] if _fair(system, systems[0])]
    return tuple(compare(system, other) for system, other in pairings if other)


def _overlap(system: System, other: System) -> bool:
    return bool(set(system.groups) & set(other.groups))


def _is_pct(system: System) -> bool:
    return counterparts.built_in_method(system.run) == "pct"


def _fair(system: System, other: System) -> bool:
    """Whether two systems may be compared unasked: they may differ in their method or their recipe, but not in both."""
    kinds = [
        (each.run.get("method"), each.run.get("own_method"), counterparts.variants(each.results[0]))
        for each in (system, other)
    ]
    matched = system.recipe == other.recipe or kinds[0] == kinds[1]
    return _overlap(system, other) and matched and system.has_head_start == other.has_head_start


def _nearest(system: System, candidates: list[System], preferred: list[System]) -> System | None:
    """Choose the plainest PCT among the candidates that are most like `system` in their data and model."""
    return min(
        candidates,
        key=lambda other: (
            bool(other.run.get("own_method")),
            other.shots != system.shots,
            other.run.get("model") != system.run.get("model"),
            other.train_rows != system.train_rows,
            other not in preferred,
            other.preset == counterparts.FEWSHOT_PRESET,
            not _is_pct(other),
            counterparts.departures(other.results[0]),
            len(system.settings_unlike([other])) if other in preferred else 0,
            other.preset != counterparts.PAPER_FEWSHOT_PRESETS[0],
            -len(other.groups),
        ),
        default=None,
    )


def compare(system: System, baseline: System) -> Comparison:
    groups = tuple(group for group in system.groups if group in baseline.groups)
    # Each is [groups, seeds].
    ours, theirs = (np.array([each.by_seed(group) for group in groups]) for each in (system, baseline))
    right, clusters = zip(*map(system.pairs, groups), strict=True)
    gains = [share - baseline.pairs(group)[0] for share, group in zip(right, groups, strict=True)]
    interval, bootstrap_p = paired_bootstrap(gains, clusters) or (None, None)
    difference, seeds = float(ours.mean() - theirs.mean()), (ours.mean(axis=0), theirs.mean(axis=0))
    return Comparison(
        system,
        baseline,
        groups,
        difference=difference,
        t_test_p=paired_t_test(ours.mean(axis=1), theirs.mean(axis=1)),
        seeds_p=welch_t_test(*seeds),
        interval=interval,
        bootstrap_p=bootstrap_p,
        overall_interval=interval_with_seeds(difference, gains, clusters, *seeds),
    )
