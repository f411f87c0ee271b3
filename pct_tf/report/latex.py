"""A report as LaTeX floats. Each has a label and explains its own marks, so that one can be copied into a paper."""

import re
from collections import Counter
from collections.abc import Sequence

from pct_tf.report.formats import SIGNATURE, styled_rows
from pct_tf.report.sections import Report
from pct_tf.report.tables import TextTable, section_tables
from pct_tf.report.terminal import one_line

# A float cannot break across pages, so a longer table goes on in another.
ROWS_A_FLOAT, _NOTE_CHARACTERS_A_ROW = 32, 130
PREAMBLE = f"% {SIGNATURE}. Needs \\usepackage{{booktabs,graphicx}}."
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        # After a row's \\, these would be read as its options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def format_latex(report: Report) -> str:
    """Write each table as a float, for a document to \\input."""
    lines = [PREAMBLE]
    labels: Counter[str] = Counter()
    for section in report.sections:
        for place, table in enumerate(section_tables(section)):
            lines += latex_floats(table, section.title, labels, report.notes if place == 0 else ())
        # LaTeX holds only so many floats that are still waiting for their place.
        lines += ["", r"\clearpage"] if len(report.sections) > 1 else []
    return "\n".join(lines)


def latex_floats(table: TextTable, subject: str, labels: Counter[str], more_notes: Sequence[str] = ()) -> list[str]:
    """Give the lines of a table's floats. `labels` counts the document's labels, so that none is used twice."""
    name, lines = "tab:" + "-".join(re.findall("[a-z0-9]+", f"{table.title} {subject}".lower())), []
    for part, rows in enumerate(_floats(table)):
        notes = [*table.notes, *table.bold_key, *table.footnotes_of(rows), *more_notes]
        labels[name] += 1
        label = name if labels[name] == 1 else f"{name}:{labels[name]}"
        caption = ": ".join(filter(None, [f"{table.title}{', continued' if part else ''}", subject]))
        lines += _float(table, rows, f"{caption}.", label, notes)
    return lines


def _floats(table: TextTable) -> list[list[int]]:
    """Share out a table's row numbers between floats, keeping each system's rows together."""
    blocks: list[list[int]] = []
    for row in range(len(table.rows)):
        blocks += [] if row in table.minor_rows else [[]]
        blocks[-1].append(row)
    floats = [blocks[0]]
    for block in blocks[1:]:
        rows = floats[-1] + block
        height = len(rows) + len(" ".join(table.footnotes_of(rows))) // _NOTE_CHARACTERS_A_ROW
        floats += [[]] if height > ROWS_A_FLOAT else []
        floats[-1] += block
    return floats


def _float(table: TextTable, rows: list[int], caption: str, label: str, notes: Sequence[str]) -> list[str]:
    cells = styled_rows(table, _escape, r"\quad ", r"{\bfseries\boldmath %s}")
    return [
        "",
        r"\begin{table*}[htp]\centering\small\setlength{\tabcolsep}{3.5pt}",
        rf"\caption{{{_escape(caption)}}}\label{{{label}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{('l' * table.text_columns).ljust(len(table.header), 'r')}}}",
        r"\toprule",
        _line(list(map(_escape, table.header))),
        r"\midrule",
        *(_line(cells[row]) for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {_escape(' '.join(notes))}}}",
        r"\end{table*}",
    ]


def _escape(text: str) -> str:
    return one_line(text).translate(_ESCAPES)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(re.sub(r"(?<![^ ])-(?=\d)", "$-$", cell) for cell in cells) + r" \\"
