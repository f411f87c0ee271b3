"""A report as terminal text, Markdown and CSV. Names come from users, so every cell is escaped."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Sequence

from pct_tf.report.sections import Report, Section
from pct_tf.report.systems import System
from pct_tf.report.tables import TextTable, section_tables, system_notes
from pct_tf.report.terminal import align, one_line

# How a later report knows these files for its own.
SIGNATURE = "Written by pct report"
SCORE_COLUMNS = (
    "test_set,system,language,seeds,pairs,accuracy,deviation,interval_low,interval_high,macro_f1,"
    "published,difference,published_source,notes"
)
# Every version of comparisons.csv starts with these.
COMPARISON_COLUMNS = "test_set,system,baseline,languages,difference,interval_low,interval_high,bootstrap_p,t_test_p"

_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def format_report(report: Report) -> str:
    """Lay out the report for a terminal."""
    blocks = [_wrapped(report.notes)] if report.notes else []
    for section in report.sections:
        blocks.append(f"{one_line(section.title)}\n{'=' * len(section.title)}")
        for place, table in enumerate(section_tables(section)):
            blocks.append(text_table(table, with_footnotes=place == 0))
    return "\n\n".join(blocks)


def text_table(table: TextTable, with_footnotes: bool = True) -> str:
    grid = align([table.header, *styled_rows(table, str, "  ", "%s")], table.text_columns)
    return f"{table.title}\n{grid}\n{_wrapped([*table.notes, *(table.footnotes if with_footnotes else ())])}".rstrip()


def format_markdown(report: Report) -> str:
    blocks = [f"<!-- {SIGNATURE} -->", *map(escape_markdown, report.notes)]
    for section in report.sections:
        blocks.append(f"## {escape_markdown(section.title)}")
        for place, table in enumerate(section_tables(section)):
            blocks += [f"### {table.title}", markdown_table(table, with_footnotes=place == 0)]
    return "\n\n".join(blocks)


def markdown_table(table: TextTable, with_footnotes: bool = True) -> str:
    """The table and its notes, without its title."""
    rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    rows = [list(map(escape_markdown, table.header)), rule, *styled_rows(table, escape_markdown, "&emsp;", "**%s**")]
    notes = [*table.notes, *table.bold_key, *(table.footnotes if with_footnotes else ())]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([grid, "", *(f"- {escape_markdown(note)}" for note in notes)]).rstrip()


def escape_markdown(text: str) -> str:
    return _MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line(text))


def format_scores_csv(report: Report) -> str:
    """A row for each system and language, and one for its average. Figures are in percent."""
    rows = []
    for section in report.sections:
        for system in section.systems:
            rows += _score_rows(section, system, system.name)
            for seed in system.each_seed() if section.each_seed and len(system.results) > 1 else ():
                rows += _score_rows(section, seed, f"{system.name}, seed {seed.run.get('seed')}")
    return _csv(SCORE_COLUMNS, rows)


def _score_rows(section: Section, system: System, name: str) -> list[list[object]]:
    sizes = {group: scores["n"] for group, scores in system.results[0]["languages"].items()}
    source = system.counterpart.row.source if system.counterpart else None
    notes = " ".join(system_notes(system, section))
    rows = []
    for group in [*system.groups, None]:
        shares = [system.accuracy(group), system.deviation(group), *system.interval(group)]
        figures = [*shares, system.macro_f1(group), system.published(group), system.difference(group)]
        language, pairs = ("average", sum(sizes.values())) if group is None else (group, sizes[group])
        what = [section.title, name, language, len(system.results), pairs]
        rows.append([*what, *map(_in_percent, figures), source, notes])
    return rows


def format_comparisons_csv(report: Report) -> str:
    rows = []
    for section in report.sections:
        for each in section.comparisons:
            figures = map(_in_percent, [each.difference, *(each.interval or (None, None))])
            what = [section.title, each.system.name, each.baseline.name, len(each.groups)]
            collapsed = ", ".join(each.collapsed_groups)
            warning = collapsed and f"One of the two systems gave one label to nearly every pair in {collapsed}."
            overall = [*map(_in_percent, each.overall_interval or (None, None)), each.verdict]
            rows.append([*what, *figures, each.bootstrap_p, each.t_test_p, each.seeds_p, warning, *overall])
    return _csv(f"{COMPARISON_COLUMNS},seeds_p,warning,overall_low,overall_high,verdict", rows)


def styled_rows(table: TextTable, escape: Callable[[str], str], indent: str, bold: str) -> list[list[str]]:
    """Escape a table's cells, indent its minor rows, and put its best figures into the %-template `bold`."""
    rows = [list(map(escape, row)) for row in table.rows]
    for row, column in table.bold:
        rows[row][column] = bold % rows[row][column]
    for row in table.minor_rows:
        rows[row][0] = indent + rows[row][0]
    return rows


def _wrapped(notes: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(one_line(note), 120, subsequent_indent="    ") for note in notes)


def _in_percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 3)


def _csv(columns: str, rows: Sequence[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
        text = one_line(cell)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([columns.split(","), *(map(inert, row) for row in rows)])
    return buffer.getvalue().removesuffix("\n")
