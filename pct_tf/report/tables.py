"""A report's figures as tables of plain text cells, which each output format then escapes in its own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from pct_tf.report.comparisons import Comparison
from pct_tf.report.counterparts import tested_in
from pct_tf.report.origins import NO_EQUAL
from pct_tf.report.scoring import mean_of_known
from pct_tf.report.sections import Section
from pct_tf.report.statistics import REPLICATES
from pct_tf.report.systems import System
from pct_tf.report.terminal import COLLAPSE_KEY, COLLAPSE_MARK, percent, percent_range

_DEVIATION_KEY = "± is the standard deviation over seeds."
_RECALL_KEY = "The percentage of each label's pairs that were answered rightly."
_MAJORITY_KEY = "The majority row always answers the commonest label of these test pairs."


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    # How many columns, from the left, hold text and not numbers.
    text_columns: int = 1
    notes: list[str] = field(default_factory=list)
    # The rows that belong to the system above them: its seeds, its deviation, the published row, the difference.
    minor_rows: frozenset[int] = frozenset()
    # The (row, column) of each best figure.
    bold: frozenset[tuple[int, int]] = frozenset()
    # What the marks after the systems' names mean, each with the names that bear it. A section's tables share them.
    footnotes: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def footnotes_of(self, rows: Iterable[int]) -> list[str]:
        """The footnotes to which some of these rows refer."""
        cells = [cell for row in rows for cell in self.rows[row][: self.text_columns]]
        return [note for note, names in self.footnotes.items() if any(cell.startswith(names) for cell in cells)]

    @property
    def bold_key(self) -> list[str]:
        key = "Bold is the highest figure among the systems with the same preset and K. It is no test of a win."
        if any(NO_EQUAL in note for note in self.footnotes):
            key += " One that began as a trained classifier does not compete."
        return [key] if self.bold else []


def section_tables(section: Section) -> list[TextTable]:
    notes = list(dict.fromkeys(note for system in section.systems for note in system_notes(system, section)))
    names = {}
    for system in section.systems:
        numbers = ",".join(map(str, sorted(notes.index(note) + 1 for note in system_notes(system, section))))
        parts = [system.name, COLLAPSE_MARK if system.collapsed else "", numbers and f"[{numbers}]"]
        names[system] = " ".join(filter(None, parts))
    footnotes = {
        f"[{number}] {note}": tuple(name for system, name in names.items() if note in system_notes(system, section))
        for number, note in enumerate(notes, 1)
    }
    if collapsed := tuple(name for system, name in names.items() if system.collapsed):
        footnotes[COLLAPSE_KEY] = collapsed
    makers = (_summary, _by_language, _by_label, _published_by_label, _differences)
    tables = [replace(make(section, names), footnotes=footnotes) for make in makers]
    return [table for table in (*tables, _runs(section)) if table.rows]


def system_notes(system: System, section: Section) -> list[str]:
    if len(system.groups) == len(section.groups):
        return system.caveats
    return [*system.caveats, f"Averaged over {len(system.groups)} of these {len(section.groups)} languages."]


def _summary(section: Section, names: dict[System, str]) -> TextTable:
    header = ["system", "seeds", "accuracy", "95% interval", "macro-F1", "published", "difference", "source"]
    label, shares = section.majority()
    rows = []
    for system in section.systems:
        accuracy = with_deviation(system.accuracy(), system.deviation())
        row = [names[system], str(len(system.results)), accuracy, percent_range(system.interval())]
        row.append(percent(system.macro_f1()))
        if (paper := system.counterpart) and not paper.obstacle:
            row += [with_deviation(paper.average, paper.deviation), signed(system.difference()), paper.row.source]
        rows.append(row)
    rows.append([f"majority label ({label})", "-", percent(mean_of_known(list(shares.values())))])
    width = max(map(len, rows))
    rows = [row + ["-"] * (width - len(row)) for row in rows]
    whole = {row: system for row, system in enumerate(section.systems) if len(system.groups) == len(section.groups)}
    bold = _best(whole, 2, System.accuracy) | _best(whole, 4, System.macro_f1)
    notes = [f"In percent. {_DEVIATION_KEY} The interval is for the choice of test pairs. {_MAJORITY_KEY}"]
    return TextTable("Average accuracy", header[:width], rows, notes=notes, bold=frozenset(bold))


def _by_language(section: Section, names: dict[System, str]) -> TextTable:
    rows: list[list[str]] = []
    systems: dict[int, System] = {}
    for system in section.systems:
        systems[len(rows)] = system
        rows.append([names[system], *_accuracies(section, system)])
        if len(system.results) > 1:
            for seed in system.each_seed() if section.each_seed else ():
                rows.append([f"seed {seed.run.get('seed')}", *_accuracies(section, seed)])
            rows.append(["± over seeds", *map(percent, _figures(section, system, system.deviation))])
        if paper := system.counterpart:
            source = paper.row.source + (" (reference only)" if paper.obstacle else "")
            rows.append([source, *map(percent, _figures(section, system, system.published))])
            if not paper.obstacle:
                rows.append(["difference", *map(signed, _figures(section, system, system.difference))])
    minor = frozenset(range(len(rows))) - systems.keys()
    label, shares = section.majority()
    rows.append([f"majority label ({label})", *map(percent, [*shares.values(), mean_of_known(list(shares.values()))])])
    bold: set[tuple[int, int]] = set()
    for column, group in enumerate([*section.groups, None], 1):
        needed = set(section.groups if group is None else [group])
        scored = {row: system for row, system in systems.items() if needed <= set(system.groups)}
        bold |= _best(scored, column, partial(System.accuracy, group=group))
    notes = [f"In percent. {_DEVIATION_KEY} A difference is ours minus the published figure. {_MAJORITY_KEY}"]
    header = ["system", *section.groups, "average"]
    return TextTable("Accuracy by language", header, rows, 1, notes, minor, frozenset(bold))


def _accuracies(section: Section, system: System) -> list[str]:
    figures = zip([*section.groups, None], _figures(section, system, system.accuracy), strict=True)
    return [COLLAPSE_MARK * (group in system.collapsed) + percent(figure) for group, figure in figures]


def _best(systems: dict[int, System], column: int, figure: Callable[[System], float]) -> set[tuple[int, int]]:
    """Find the cells with the highest figure, as printed, for each recipe and K with rivals. `systems` is by row."""
    cells, systems = set(), {row: system for row, system in systems.items() if not system.has_head_start}
    for kind in {(system.recipe, system.shots) for system in systems.values()}:
        rivals = {
            row: float(percent(figure(each))) for row, each in systems.items() if (each.recipe, each.shots) == kind
        }
        if len(rivals) > 1:
            cells |= {(row, column) for row, value in rivals.items() if value == max(rivals.values())}
    return cells


def _figures(section: Section, system: System, figure: Callable[[str | None], float | None]) -> list[float | None]:
    return [*(figure(group) if group in system.groups else None for group in section.groups), figure(None)]


def _by_label(section: Section, names: dict[System, str]) -> TextTable:
    rows = [[names[each], *(percent(each.recall(label)) for label in section.labels)] for each in section.systems]
    return TextTable("Accuracy by true label", ["system", *section.labels], rows, notes=[_RECALL_KEY])


def _published_by_label(section: Section, names: dict[System, str]) -> TextTable:
    rows: list[list[str]] = []
    minor: set[int] = set()
    for system in section.systems:
        if (paper := system.counterpart) is None:
            continue
        for label in filter(paper.per_label.__contains__, section.labels):
            theirs = [paper.per_label[label].get(group) for group in section.groups]
            ours = [system.recall(label, group) if group in system.groups else None for group in section.groups]
            rows.append([f"{names[system]}: {label}", *map(percent, ours)])
            first = len(rows)
            source = f"{paper.per_label_source}{' (reference only)' if paper.obstacle else ''}"
            rows.append([source, *map(percent, theirs)])
            if not paper.obstacle:
                gaps = [None if a is None or b is None else a - b for a, b in zip(ours, theirs, strict=True)]
                rows.append(["difference", *map(signed, gaps)])
            minor.update(range(first, len(rows)))
    return TextTable(
        "Accuracy by true label and language", ["system", *section.groups], rows, 1, [_RECALL_KEY], frozenset(minor)
    )


def _differences(section: Section, names: dict[System, str]) -> TextTable:
    header = ["system", "baseline", "verdict", "difference", "95% interval", "languages"]
    header += ["for pairs alone", "bootstrap p", "t-test p", "seeds p"]
    rows = [
        [
            names[each.system],
            names[each.baseline],
            each.verdict,
            signed(each.difference),
            signed_range(each.overall_interval),
            str(len(each.groups)),
            signed_range(each.interval),
            "<0.001" if (each.bootstrap_p or 1) <= 2 / REPLICATES else p_value(each.bootstrap_p),
            _t_test_p(each, each.t_test_p),
            _t_test_p(each, each.seeds_p),
        ]
        for each in section.comparisons
    ]
    notes = [
        "Differences are in points. The verdict follows from the 95% interval, which counts both the choice of test "
        "pairs and the spread between seeds. It needs two seeds of each system.",
        "The last four columns each count one source of chance, and none of them shows a win alone: two seeds of one "
        "system often differ at p < 0.05. The bootstrap resamples test premises. The t-test is that of Qi et al., "
        "paired over languages. The seeds p is Welch's test. A dash stands for a test that cannot be made.",
    ]
    if any(each.collapsed_groups for each in section.comparisons):
        notes.append(
            f"{COLLAPSE_MARK} before a p: one of the two systems gave one label to nearly every pair of a language. "
            "A t-test may then measure only that failure, and not what a method is worth."
        )
    return TextTable("Differences between systems", header, rows, 3, notes)


def _t_test_p(comparison: Comparison, p: float | None) -> str:
    return COLLAPSE_MARK * bool(p is not None and comparison.collapsed_groups) + p_value(p)


def _runs(section: Section) -> TextTable:
    header = ["system", "runs", "model", "preset", "hardware", "tested in", "training pairs", "minutes", "peak GB"]
    rows = []
    for system in section.systems:
        runs = [result["run"] for result in system.results]
        seconds = mean_of_known([run.get("train_seconds") for run in runs])
        memory = max((run.get("peak_memory_gb") or 0 for run in runs), default=0)
        texts = [_listed(run.get(key) for run in runs) for key in ("model", "preset", "hardware")]
        texts.append(_listed(map(tested_in, system.results)))
        pairs = "-" if system.train_rows is None else f"{system.train_rows:,}"
        minutes = "-" if seconds is None else f"{seconds / 60:.1f}"
        rows.append(
            [system.name, _listed(system.run_names), *texts, pairs, minutes, f"{memory:.1f}" if memory else "-"]
        )
    return TextTable("Runs", header, rows, 6, ["Minutes are the mean training time of one seed."])


def _listed(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(str(value) for value in values if value)) or "-"


def with_deviation(share: float, deviation: float | None) -> str:
    return percent(share) if deviation is None else f"{percent(share)} ± {percent(deviation)}"


def signed(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+z.1f}"


def signed_range(interval: list[float] | None) -> str:
    return " to ".join(map(signed, interval)) if interval else "-"


def p_value(p: float | None) -> str:
    if p is None:
        return "-"
    return f"{p:.3f}" if p >= 0.01 else f"{p:.1e}".replace("e-0", "e-")
