"""A report as terminal text, Markdown, LaTeX and CSV. Names come from users, so every cell is escaped."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence

from pct_tf.analysis.terminal import align, one_line
from pct_tf.report.sections import Report
from pct_tf.report.tables import TextTable, section_tables, system_notes

# How a later report knows these files for its own.
SIGNATURE = "Written by pct report"
SCORE_COLUMNS = (
    "test_set,system,language,seeds,pairs,accuracy,deviation,interval_low,interval_high,macro_f1,"
    "published,difference,published_source,notes"
)
COMPARISON_COLUMNS = "test_set,system,baseline,languages,difference,interval_low,interval_high,bootstrap_p,t_test_p"

_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # After a row's \\, these would be read as its options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def format_report(report: Report) -> str:
    """Lay out the report for a terminal."""
    blocks = [_wrapped(report.notes)] if report.notes else []
    for section in report.sections:
        blocks.append(f"{one_line(section.title)}\n{'=' * len(section.title)}")
        for table in section_tables(section):
            grid = align([table.header, *_indented(table, table.rows, "  ")], table.text_columns)
            blocks.append(f"{table.title}\n{grid}\n{_wrapped(table.notes)}".rstrip())
    return "\n\n".join(blocks)


def format_markdown(report: Report) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line(text))

    blocks = [f"<!-- {SIGNATURE} -->", *map(escape, report.notes)]
    for section in report.sections:
        blocks.append(f"## {escape(section.title)}")
        for table in section_tables(section):
            rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
            body = _indented(table, [list(map(escape, row)) for row in table.rows], "&emsp;")
            rows = [list(map(escape, table.header)), rule, *body]
            blocks += [f"### {table.title}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
            blocks += ["\n".join(f"- {escape(note)}" for note in table.notes)] if table.notes else []
    return "\n\n".join(blocks)


def format_latex(report: Report) -> str:
    """Write each table as a float, for a document to \\input."""

    def escape(text: str) -> str:
        return one_line(text).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(re.sub(r"(?<![^ ])-(?=\d)", "$-$", cell) for cell in cells) + r" \\"

    lines = [f"% {SIGNATURE}. Needs \\usepackage{{booktabs,graphicx}}."]
    for section in report.sections:
        for place, table in enumerate(section_tables(section)):
            notes = [*table.notes, *(report.notes if place == 0 else ())]
            lines += [
                "",
                r"\begin{table*}[htp]\centering\small",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{('l' * table.text_columns).ljust(len(table.header), 'r')}}}",
                r"\toprule",
                line(list(map(escape, table.header))),
                r"\midrule",
                *map(line, _indented(table, [list(map(escape, row)) for row in table.rows], r"\quad ")),
                r"\bottomrule",
                r"\end{tabular}}",
                rf"\caption{{{escape(' '.join([f'{table.title}: {section.title}.', *notes]))}}}",
                r"\end{table*}",
            ]
    return "\n".join(lines)


def format_scores_csv(report: Report) -> str:
    """A row for each system and language, and one for its average. Figures are in percent."""
    rows = []
    for section in report.sections:
        for system in section.systems:
            sizes = {group: scores["n"] for group, scores in system.results[0]["languages"].items()}
            notes = " ".join(system_notes(system, section))
            for group in [*system.groups, None]:
                shares = [system.accuracy(group), system.deviation(group), *system.interval(group)]
                figures = [*shares, system.macro_f1(group), system.published(group), system.difference(group)]
                language, pairs = ("average", sum(sizes.values())) if group is None else (group, sizes[group])
                source = system.counterpart.row.source if system.counterpart else None
                what = [section.title, system.name, language, len(system.results), pairs]
                rows.append([*what, *map(_in_percent, figures), source, notes])
    return _csv(SCORE_COLUMNS, rows)


def format_comparisons_csv(report: Report) -> str:
    rows = []
    for section in report.sections:
        for each in section.comparisons:
            figures = map(_in_percent, [each.difference, *(each.interval or (None, None))])
            what = [section.title, each.system.name, each.baseline.name, len(each.groups)]
            rows.append([*what, *figures, each.bootstrap_p, each.t_test_p])
    return _csv(COMPARISON_COLUMNS, rows)


def _indented(table: TextTable, rows: list[list[str]], indent: str) -> list[list[str]]:
    return [[indent + row[0], *row[1:]] if place in table.minor_rows else row for place, row in enumerate(rows)]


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
