"""A report's figures as tables of plain text cells, which each output format then escapes in its own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pct_tf.analysis.scoring import mean_of_known
from pct_tf.analysis.statistics import REPLICATES
from pct_tf.analysis.terminal import percent, percent_range
from pct_tf.report.sections import Section
from pct_tf.report.systems import System


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    # How many columns, from the left, hold text and not numbers.
    text_columns: int = 1
    notes: list[str] = field(default_factory=list)
    # The rows that belong to the system above them: its deviation, the published row, the difference.
    minor_rows: frozenset[int] = frozenset()


def section_tables(section: Section) -> list[TextTable]:
    notes = list(dict.fromkeys(note for system in section.systems for note in system_notes(system, section)))
    names = {}
    for system in section.systems:
        marks = sorted(notes.index(note) + 1 for note in system_notes(system, section))
        names[system] = f"{system.name} [{','.join(map(str, marks))}]" if marks else system.name
    tables = [
        _summary(section, names, [f"[{number}] {note}" for number, note in enumerate(notes, 1)]),
        _by_language(section, names),
        _by_label(section, names),
        _published_by_label(section, names),
        _differences(section, names),
        _runs(section),
    ]
    return [table for table in tables if table.rows]


def system_notes(system: System, section: Section) -> list[str]:
    if len(system.groups) == len(section.groups):
        return system.caveats
    return [*system.caveats, f"Averaged over {len(system.groups)} of these {len(section.groups)} languages."]


def _summary(section: Section, names: dict[System, str], notes: list[str]) -> TextTable:
    header = ["system", "seeds", "accuracy", "95% interval", "macro-F1", "published", "difference", "source"]
    rows = []
    for system in section.systems:
        accuracy = _with_deviation(system.accuracy(), system.deviation())
        row = [names[system], str(len(system.results)), accuracy, percent_range(system.interval())]
        row.append(percent(system.macro_f1()))
        if (paper := system.counterpart) and not paper.obstacle:
            row += [_with_deviation(paper.average, paper.deviation), _signed(system.difference()), paper.row.source]
        rows.append(row)
    width = max(map(len, rows))
    key = "In percent. ± is the standard deviation over seeds; the interval is for the choice of test pairs."
    return TextTable(
        "Average accuracy", header[:width], [[*row, "-", "-", "-"][:width] for row in rows], 1, [key, *notes]
    )


def _by_language(section: Section, names: dict[System, str]) -> TextTable:
    rows: list[list[str]] = []
    minor: set[int] = set()
    for system in section.systems:
        rows.append([names[system], *map(percent, _figures(section, system, system.accuracy))])
        first = len(rows)
        if len(system.results) > 1:
            rows.append(["± over seeds", *map(percent, _figures(section, system, system.deviation))])
        if paper := system.counterpart:
            source = paper.row.source + (" (reference only)" if paper.obstacle else "")
            rows.append([source, *map(percent, _figures(section, system, system.published))])
            if not paper.obstacle:
                rows.append(["difference", *map(_signed, _figures(section, system, system.difference))])
        minor.update(range(first, len(rows)))
    return TextTable("Accuracy by language", ["system", *section.groups, "average"], rows, minor_rows=frozenset(minor))


def _figures(section: Section, system: System, figure: Callable[[str | None], float | None]) -> list[float | None]:
    return [*(figure(group) if group in system.groups else None for group in section.groups), figure(None)]


def _by_label(section: Section, names: dict[System, str]) -> TextTable:
    rows = [[names[each], *(percent(each.recall(label)) for label in section.labels)] for each in section.systems]
    return TextTable("Accuracy by true label", ["system", *section.labels], rows)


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
                rows.append(["difference", *map(_signed, gaps)])
            minor.update(range(first, len(rows)))
    return TextTable(
        "Accuracy by true label and language", ["system", *section.groups], rows, minor_rows=frozenset(minor)
    )


def _differences(section: Section, names: dict[System, str]) -> TextTable:
    header = ["system", "baseline", "languages", "difference", "95% interval", "bootstrap p", "t-test p"]
    rows = [
        [
            names[each.system],
            names[each.baseline],
            str(len(each.groups)),
            _signed(each.difference),
            " to ".join(map(_signed, each.interval)) if each.interval else "-",
            "<0.001" if (each.bootstrap_p or 1) <= 2 / REPLICATES else _p_value(each.bootstrap_p),
            _p_value(each.t_test_p),
        ]
        for each in section.comparisons
    ]
    notes = [
        "The interval and the bootstrap p resample test premises, each with its translations.",
        "The paired t-test is that of Qi et al., and takes the languages as independent. Neither test counts the "
        "spread between seeds.",
    ]
    return TextTable("Differences between systems", header, rows, 2, notes)


def _runs(section: Section) -> TextTable:
    header = ["system", "runs", "model", "preset", "hardware", "training pairs", "minutes", "peak GB"]
    rows = []
    for system in section.systems:
        runs = [result["run"] for result in system.results]
        seconds = mean_of_known([run.get("train_seconds") for run in runs])
        memory = max((run.get("peak_memory_gb") or 0 for run in runs), default=0)
        texts = [_listed(run.get(key) for run in runs) for key in ("name", "model", "preset", "hardware")]
        pairs = "-" if system.train_rows is None else f"{system.train_rows:,}"
        minutes = "-" if seconds is None else f"{seconds / 60:.1f}"
        rows.append([system.name, *texts, pairs, minutes, f"{memory:.1f}" if memory else "-"])
    return TextTable("Runs", header, rows, 5, ["Minutes are the mean training time of one seed."])


def _listed(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(str(value) for value in values if value)) or "-"


def _with_deviation(share: float, deviation: float | None) -> str:
    return percent(share) if deviation is None else f"{percent(share)} ± {percent(deviation)}"


def _signed(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+z.1f}"


def _p_value(p: float | None) -> str:
    if p is None:
        return "-"
    return f"{p:.3f}" if p >= 0.01 else f"{p:.1e}".replace("e-0", "e-")
