"""CSV and TSV: which separator, and whether a quote is markup or text."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from pct_tf.data import options as limits
from pct_tf.data.column_names import is_header
from pct_tf.data.columns import HEAD_ROWS, grid_from_rows
from pct_tf.data.grid import Grid, Row
from pct_tf.data.options import SEPARATORS, ReadOptions
from pct_tf.data.text_files import Text
from pct_tf.errors import InputError, option

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(text: Text, options: ReadOptions) -> Grid:
    # The limit belongs to the process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
    head = list(itertools.islice((line for line in text.lines() if line.strip()), HEAD_ROWS))
    separator = options.separator or _separator(head, text.blob.name, options)
    header = _header_line(head, separator, options)
    # `a, "b, c", d`, as people type it.
    spaced = separator != " " and header is not None and header.count(separator) == header.count(separator + " ")
    notes: list[str] = []
    widths = [line.count(separator) + 1 if separator == "\t" else len(_cells(line, separator)) for line in head]
    width = len(_cells(header, separator)) if header else max(widths, key=widths.count, default=0)
    quoting = _quoting(text, separator, spaced, width, notes) if options.quoting == "auto" else options.quoting
    if quoting == "csv":
        rows = _parsed(text.lines(), text.blob.name, separator, spaced)
    else:
        rows = _plain_rows(text.lines(), separator, unquote=options.quoting == "auto")
    names = {character: name for name, character in SEPARATORS.items()}
    form = {
        "format": "TSV" if separator == "\t" else "CSV",
        "separator": names.get(separator, repr(separator)),
        "quoting": quoting,
    }
    filled = (row for row in rows if any(map(str.strip, row[1])))
    grid = grid_from_rows(text.blob.name, filled, form, "line", options)
    grid.notes = notes
    return grid


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])
    except csv.Error:
        return line.split(separator)


def _header_line(head: list[str], separator: str, options: ReadOptions) -> str | None:
    if options.no_header:
        return None
    return next((line for line in head if is_header(_cells(line, separator), options)), None)


def _separator(head: list[str], name: str, options: ReadOptions) -> str:
    headers = {mark: line for mark in SEPARATORS.values() if (line := _header_line(head, mark, options))}
    if headers:
        return min(headers, key=lambda mark: head.index(headers[mark]))

    def regularity(mark: str) -> tuple[float, bool, float]:
        lines = head if mark == "\t" else _QUOTED.sub("", "".join(head)).splitlines()
        counts = Counter(line.count(mark) for line in lines if line.strip())
        most = max((lines for count, lines in counts.items() if count), default=0)
        # A comma in a sentence has a space after it, and a separator seldom does.
        bare = sum(line.count(mark) - line.count(mark + " ") for line in lines) / max(1, "".join(lines).count(mark))
        return min(most / max(1, counts.total()), 0.6 if mark == "\t" else 1) + 0.4 * (mark == "\t"), mark == "\t", bare

    best = max(SEPARATORS.values(), key=regularity)
    return best if any(best in line for line in head) else ","


def _parsed(lines: Iterable[str], name: str, separator: str, spaced: bool) -> Iterator[Row]:
    """Each row by CSV's rules, with the number of its first line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters, or its quote"
        else:
            cause = "a cell starts with a quote that"
        raise InputError(
            f'{name}, line {start}: {cause} is not closed at the end of the cell. Close it and write each inner " '
            f'as "", or pass {option("quoting", "none")} if quotes are plain text.'
        ) from error


def _plain_rows(lines: Iterable[str], separator: str, unquote: bool) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        cells = line.rstrip("\r\n").split(separator)
        if unquote and '""' in line:
            # Nobody types a quoted cell with doubled quotes inside: it was pasted from a spreadsheet.
            cells = [cell[1:-1].replace('""', '"') if _is_escaped(cell) else cell for cell in cells]
        yield number, cells


def _is_escaped(cell: str) -> bool:
    return '""' in cell[1:-1] and _QUOTED.fullmatch(cell) is not None


def _quoting(text: Text, separator: str, spaced: bool, width: int, notes: list[str]) -> str:
    """Choose `csv` or `none` from the whole file, since one open quote can swallow many rows and still parse."""
    name, is_tsv = text.blob.name, separator == "\t"
    signs: dict[str, int] = {}  # each kind of use of a quote, with its first line
    lines: list[str] = []  # those of the row being parsed
    number = unquoted_rows = 0

    def lines_of_rows_with_quotes() -> Iterator[str]:
        nonlocal number, unquoted_rows
        for line in text.lines():
            number += 1
            if lines or '"' in line:
                lines.append(line)
                yield line
            elif separator in line:
                unquoted_rows += 1

    try:
        for _, cells in _parsed(lines_of_rows_with_quotes(), name, separator, spaced):
            if is_tsv or len(lines) > 1:
                found = _signs(lines, cells, separator, width)
                unquoted_rows += found == {"stray"}
                for sign in found:
                    signs.setdefault(sign, number - len(lines) + 1)
            lines.clear()
    except InputError:
        if is_tsv and ("encloses" not in signs or "stray" in signs):
            return "none"
        if any(line.count(separator) not in (0, width - 1) for line in text.lines()):
            # Fail again, this time counting every line.
            deque(_parsed(text.lines(), name, separator, spaced), maxlen=0)
        notes.append(f"{name}: its quotes don't pair up as CSV's do, so they were kept as text.")
        return "none"
    if "swallows" in signs:
        where = f"{name}, line {signs['swallows']}: a quote opens here and closes in what looks like another cell"
        fix = f"Pass {option('quoting', 'csv')} if it is all one cell"
        if not is_tsv or (signs.keys() & {"encloses", "doubled"} and "stray" not in signs):
            raise InputError(f"{where}. {fix}, or {option('quoting', 'none')} if not.")
        notes.append(f"{where}, so quotes were kept as text. {fix}.")
        return "none"
    if not is_tsv or "encloses" in signs or not unquoted_rows:
        return "csv"
    # A program that quotes does so for every cell that holds a quote, and for no cell that has no need of it.
    return "csv" if signs.keys() & {"doubled", "comma"} and "stray" not in signs else "none"


def _signs(lines: list[str], cells: Sequence[str], separator: str, width: int) -> set[str]:
    """Classify how one row uses quotes, by comparing its lines with the cells that CSV's rules make of them."""
    written = lines[0].rstrip("\r\n").split(separator)
    if len(lines) > 1 or len(written) != len(cells):
        # A comma with a space after it belongs to a sentence.
        ends = [line if separator == "\t" else line.replace(separator + " ", "") for line in (lines[0], lines[-1])]
        whole_rows = all(line.count(separator) == width - 1 for line in ends)
        return {"swallows" if whole_rows else "encloses"}
    return {
        "stray" if raw == cell else "doubled" if '"' in cell else "comma" if "," in cell else "needless"
        for raw, cell in zip(written, cells, strict=True)
        if '"' in raw
    }
