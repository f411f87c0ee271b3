"""Build a report: a section for each set of test pairs, with its systems and the tests between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pct_tf.errors import InputError, unknown
from pct_tf.report import counterparts
from pct_tf.report.comparisons import Comparison, compare_systems
from pct_tf.report.naming import renamed
from pct_tf.report.pooling import gather_systems
from pct_tf.report.result_types import Result
from pct_tf.report.systems import System

_DATASETS = {"xnli": "XNLI", "pawsx": "PAWS-X", "snli": "SNLI", "multinli": "MultiNLI"}
_METHOD_ORDER = {
    method: place for place, method in enumerate(("ft", "dp", "sp", "mp", "pct", "cloze", "bilstm", "attention"))
}


@dataclass(frozen=True)
class Section:
    """The systems of one test set."""

    title: str
    labels: tuple[str, ...]
    groups: tuple[str, ...]
    systems: tuple[System, ...]
    comparisons: tuple[Comparison, ...]
    # Whether its tables have a row for each seed.
    each_seed: bool

    def majority(self) -> tuple[str, dict[str, float]]:
        """The commonest true label, and for each group the accuracy of always answering it."""
        shares = {
            group: dict(zip(result["labels"], np.sum(scores["confusion"], axis=1) / scores["n"], strict=True))
            for result in (system.results[0] for system in self.systems)
            for group, scores in result["languages"].items()
        }
        label = max(self.labels, key=lambda label: sum(each[label] for each in shares.values()))
        return label, {group: float(shares[group][label]) for group in self.groups}


@dataclass(frozen=True)
class Report:
    sections: tuple[Section, ...]
    notes: tuple[str, ...]


def build_report(
    results: Sequence[Result],
    *,
    baseline: str | None = None,
    split: str | None = None,
    scenario: str | None = None,
    each_seed: bool = False,
    names: Mapping[str, str] | None = None,
) -> Report:
    """Group seeds, find the published rows, and test the differences.

    `baseline` is a run's name, a method, or a system's name in the report. `split` and `scenario` keep only the
    results that were scored so. `each_seed` adds a row for each seed of a system. `names` renames systems, which it
    knows as `baseline` does.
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
    known = _known_names(gathered)
    for row in (names or {}).keys() - known.keys():
        raise unknown("row to name:", row, known)
    if not all(name.strip() for name in (names or {}).values()):
        raise InputError("a row's name cannot be empty.")
    gathered = [renamed(systems, names or {}) for systems in gathered]
    if baseline is not None and baseline not in (known := _known_names(gathered)):
        raise unknown("baseline", baseline, known)

    titles = [" = ".join(dict.fromkeys(map(_title, members))) for members in test_sets]
    sections, notes = [], []
    if len(test_sets) > 1:
        notes.append(
            f"These results were scored on {len(test_sets)} different sets of pairs. Each set has its own section, "
            "and figures from two sections are not compared."
        )
    for place, (title, systems) in enumerate(zip(titles, gathered, strict=True)):
        if titles.count(title) > 1:
            title += f" (set {titles[: place + 1].count(title)} of {titles.count(title)}: the pairs differ)"
        if baseline is not None and not any(baseline in system.known_as for system in systems):
            notes.append(f"The baseline {baseline} was not scored on {title}, so nothing there is compared with it.")
        groups = tuple(dict.fromkeys(group for system in systems for group in system.groups))
        labels = tuple(systems[0].results[0]["labels"])
        sections.append(Section(title, labels, groups, tuple(systems), compare_systems(systems, baseline), each_seed))
    return Report(tuple(sections), tuple(notes))


def _known_names(gathered: list[list[System]]) -> dict[str, None]:
    return dict.fromkeys(name for systems in gathered for system in systems for name in system.known_as)


def _order(result: Result) -> tuple[object, ...]:
    """The key that sorts results as the paper does: by K, the baselines before PCT, and PCT before its variants."""
    run = result["run"]
    return (
        result["test"].get("split") != "test",
        result["test"].get("scenario", "transfer") != "transfer",
        bool(run.get("origin")),
        run.get("shots") or np.inf,
        run.get("model") or "~",
        run.get("preset") == counterparts.FEWSHOT_PRESET,
        _METHOD_ORDER.get(counterparts.built_in_method(run) or "", len(_METHOD_ORDER)),
        counterparts.departures(result),
        len(run.get("changed") or {}),
        result["test"].get("source") == "file",
        run.get("seed") or 0,
    )


def _test_sets(results: list[Result]) -> list[list[Result]]:
    """Group results by the pairs that they were scored on, whatever those were called."""
    test_sets: list[list[Result]] = []
    for result in results:
        for members in test_sets:
            if all(_agree(result, each) for each in members) and any(_related(result, each) for each in members):
                members.append(result)
                break
        else:
            test_sets.append([result])
    return test_sets


def _agree(first: Result, second: Result) -> bool:
    """Whether two results have the same labels and scenario, and the same pairs in every language that they share."""
    ours, theirs = first["test"]["pair_hashes"], second["test"]["pair_hashes"]
    kinds = [(set(each["labels"]), each["test"].get("scenario", "transfer")) for each in (first, second)]
    return kinds[0] == kinds[1] and all(ours[group] == theirs[group] for group in ours.keys() & theirs.keys())


def _related(first: Result, second: Result) -> bool:
    """With no language in common, only their titles can show that two results belong together."""
    return bool(first["languages"].keys() & second["languages"].keys()) or _title(first) == _title(second)


def _title(result: Result) -> str:
    test = result["test"]
    parts = [f"{_DATASETS.get(test.get('source') or '', '')} {test.get('split') or 'test'}".strip()]
    if test.get("scenario", "transfer") != "transfer":
        parts.append(f"{test['scenario']} scenario")
    if size := counterparts.sample_size(result):
        parts.append(f"sample of {size:,} pairs a language")
        parts += [f"sample seed {test['sample_seed']}"] if test.get("sample_seed") else []
    return ", ".join(parts)
