"""Build a report: a section for each set of test pairs, with its systems and the tests between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pct_tf.analysis.results import Result
from pct_tf.analysis.statistics import paired_bootstrap, paired_t_test
from pct_tf.errors import InputError, unknown
from pct_tf.report import counterparts
from pct_tf.report.systems import System, gather_systems

_DATASETS = {"xnli": "XNLI", "pawsx": "PAWS-X", "snli": "SNLI", "multinli": "MultiNLI"}
_METHOD_ORDER = {method: place for place, method in enumerate(("ft", "dp", "sp", "mp", "pct", "bilstm", "attention"))}


@dataclass(frozen=True)
class Comparison:
    """`system` minus `baseline`, over the groups that both were scored on. A test that cannot be made is None."""

    system: System
    baseline: System
    groups: tuple[str, ...]
    difference: float
    t_test_p: float | None
    interval: list[float] | None
    bootstrap_p: float | None


@dataclass(frozen=True)
class Section:
    """The systems of one test set."""

    title: str
    labels: tuple[str, ...]
    groups: tuple[str, ...]
    systems: tuple[System, ...]
    comparisons: tuple[Comparison, ...]


@dataclass(frozen=True)
class Report:
    sections: tuple[Section, ...]
    notes: tuple[str, ...]


def build_report(
    results: Sequence[Result], *, baseline: str | None = None, split: str | None = None, scenario: str | None = None
) -> Report:
    """Group seeds, find the published rows, and test the differences.

    `baseline` is a run's name, a method, or a system's name in the report. `split` and `scenario` keep only the
    results that were scored so.
    """
    if not results:
        raise InputError("there are no results to report. Run `pct evaluate RUN` first.")
    kept = list(results)
    for key, wanted in (("split", split), ("scenario", scenario)):
        present = dict.fromkeys(str(result["test"].get(key)) for result in kept)
        if wanted is not None and wanted not in present:
            raise unknown(f"{key} among these results:", wanted, present)
        kept = [result for result in kept if wanted in (None, result["test"].get(key))]

    test_sets = _test_sets(sorted(kept, key=_order))
    gathered = [gather_systems(members, results) for members in test_sets]
    names = dict.fromkeys(name for systems in gathered for system in systems for name in _names(system))
    if baseline is not None and baseline not in names:
        raise unknown("baseline", baseline, names)

    titles = [_title(members[0]) for members in test_sets]
    sections, notes = [], []
    if len(test_sets) > 1:
        notes.append(
            f"These results were scored on {len(test_sets)} different sets of pairs. Each set has its own section, "
            "and figures from two sections are not compared."
        )
    for place, (title, systems) in enumerate(zip(titles, gathered, strict=True)):
        if titles.count(title) > 1:
            title += f" (set {titles[: place + 1].count(title)} of {titles.count(title)}: the pairs differ)"
        if baseline is not None and not any(baseline in _names(system) for system in systems):
            notes.append(f"The baseline {baseline} was not scored on {title}, so nothing there is compared with it.")
        groups = tuple(dict.fromkeys(group for system in systems for group in system.groups))
        labels = tuple(systems[0].results[0]["labels"])
        sections.append(Section(title, labels, groups, tuple(systems), _comparisons(systems, baseline)))
    return Report(tuple(sections), tuple(notes))


def _order(result: Result) -> tuple[object, ...]:
    """The key that sorts results as the paper does: by K, the baselines before PCT, and PCT before its variants."""
    run = result["run"]
    return (
        result["test"].get("split") != "test",
        result["test"].get("scenario", "transfer") != "transfer",
        run.get("shots") or np.inf,
        run.get("model") or "~",
        run.get("preset") == counterparts.FEWSHOT_PRESET,
        _METHOD_ORDER.get(counterparts.built_in_method(run) or "", len(_METHOD_ORDER)),
        _departures(result),
        run.get("seed") or 0,
    )


def _departures(result: Result) -> int:
    """Count the ways in which a result differs from a plain run of its preset."""
    return len(counterparts.caveats(result, None)) + len(counterparts.variants(result))


def _test_sets(results: list[Result]) -> list[list[Result]]:
    """Group results so that every language that two of a group share has the same pairs in both."""

    def agree(first: Result, second: Result) -> bool:
        ours, theirs = first["test"]["pair_hashes"], second["test"]["pair_hashes"]
        same_kind = _title(first) == _title(second) and first["labels"] == second["labels"]
        return same_kind and all(ours[group] == theirs[group] for group in ours.keys() & theirs.keys())

    test_sets: list[list[Result]] = []
    for result in results:
        for members in test_sets:
            if all(agree(result, member) for member in members):
                members.append(result)
                break
        else:
            test_sets.append([result])
    return test_sets


def _title(result: Result) -> str:
    test = result["test"]
    parts = [f"{_DATASETS.get(test.get('source'), '')} {test.get('split') or 'test'}".strip()]
    if test.get("scenario", "transfer") != "transfer":
        parts.append(f"{test['scenario']} scenario")
    if size := counterparts.sample_size(result):
        parts.append(f"sample of {size:,} pairs a language")
        parts += [f"sample seed {test['sample_seed']}"] if test.get("sample_seed") else []
    return ", ".join(parts)


def _names(system: System) -> list[str]:
    names = [*(result["run"].get("name") for result in system.results), system.run.get("method"), system.name]
    return [str(name) for name in names if name]


def _comparisons(systems: list[System], baseline: str | None) -> tuple[Comparison, ...]:
    pairings = []
    for system in systems:
        if baseline is None:
            candidates = [other for other in systems if other.run.get("shots") == system.run.get("shots")]
        else:
            candidates = [other for other in systems if baseline in _names(other)]
        candidates = [other for other in candidates if set(other.groups) & set(system.groups)]
        preset = system.run.get("preset")
        alike = [each for each in candidates if each.run.get("preset") == preset and system.run.get("own_method")]
        alike = [each for each in alike if counterparts.built_in_method(each.run) == "pct"]
        if candidates and (nearest := _nearest(system, alike or candidates)) is not system:
            pairings.append((system, nearest))
    if baseline is None and not pairings:
        pairings = [(system, systems[0]) for system in systems[1:] if set(system.groups) & set(systems[0].groups)]
    return tuple(_compare(system, other) for system, other in pairings)


def _nearest(system: System, candidates: list[System]) -> System:
    """Choose the plainest PCT among the candidates that are most like `system` in their data and model."""
    return min(
        candidates,
        key=lambda other: (
            bool(other.run.get("own_method")),
            other.run.get("shots") != system.run.get("shots"),
            other.run.get("model") != system.run.get("model"),
            other.train_rows != system.train_rows,
            other.run.get("preset") == counterparts.FEWSHOT_PRESET,
            other.run.get("method") != "pct",
            _departures(other.results[0]),
            -len(other.groups),
        ),
    )


def _compare(system: System, baseline: System) -> Comparison:
    groups = tuple(group for group in system.groups if group in baseline.groups)
    ours, theirs = ([each.accuracy(group) for group in groups] for each in (system, baseline))
    right, clusters = zip(*map(system.pairs, groups), strict=True)
    gains = [share - baseline.pairs(group)[0] for share, group in zip(right, groups, strict=True)]
    interval, bootstrap_p = paired_bootstrap(gains, clusters) or (None, None)
    difference = float(np.mean(ours) - np.mean(theirs))
    return Comparison(system, baseline, groups, difference, paired_t_test(ours, theirs), interval, bootstrap_p)
