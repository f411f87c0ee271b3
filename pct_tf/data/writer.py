"""Predictions beside the input's own columns, as CSV, TSV, JSON Lines or xlsx."""

import csv
import itertools
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data.grid import is_missing
from pct_tf.errors import InputError
from pct_tf.storage import replacing

Rows = Iterable[Sequence[Any]]

_SHEET_ROWS = 1_048_576
_SHEET_CELL_CHARACTERS = 32_767
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?|-")


def check_output_path(path: str | Path, *other_endings: str) -> None:
    """Refuse a path that `write_predictions` could not write."""
    path = Path(path)
    if path.suffix.lower() not in (endings := [*_WRITERS, *other_endings]):
        raise InputError(f"cannot tell a format from the name {path}. End it with one of {', '.join(endings)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied. Choose another folder.")


def write_predictions(path: str | Path, rows: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    """Write each (input columns, result columns) chunk in turn. The file appears only when it is whole."""
    path = Path(path)
    check_output_path(path)
    chunks = iter(rows)
    first = list(itertools.islice(chunks, 1))
    names = _column_names(*first[0]) if first else []
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](partial, names, _joined(itertools.chain(first, chunks)))


def _column_names(original: pd.DataFrame, results: pd.DataFrame) -> list[str]:
    names = [str(name) for name in original.columns]
    for name in results.columns:
        # Readers of this file, ours among them, match names in any letter case.
        taken = {other.strip().casefold() for other in names}
        choices = itertools.chain([name, f"predicted_{name}"], (f"predicted_{name}_{n}" for n in itertools.count(2)))
        names.append(next(choice for choice in choices if choice.casefold() not in taken))
    return names


def _joined(chunks: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> Iterator[list[Any]]:
    for original, results in chunks:
        sides = (frame.itertuples(index=False, name=None) for frame in (original, results))
        for own, ours in zip(*sides, strict=True):
            yield [_plain(cell) for cell in (*own, *ours)]


def _plain(cell: Any) -> Any:
    """The cell in types that JSON has, where there is one."""
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(value) for value in cell]
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)
    return None if is_missing(cell) else cell


def _text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def _write_delimited(path: Path, names: list[str], rows: Rows) -> None:
    def guarded(cell: Any) -> str:
        text = _text(cell)
        return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows(map(guarded, row) for row in itertools.chain([names] if names else [], rows))


def _write_json_lines(path: Path, names: list[str], rows: Rows) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for row in rows:
            file.write(json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str) + "\n")


def _write_workbook(path: Path, names: list[str], rows: Rows) -> None:
    import openpyxl  # slow to import
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import TIME_TYPES
    from openpyxl.writer.excel import ExcelWriter

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell_for(value: Any, number: int) -> Any:
        # Excel keeps 15 digits of a number, and no time zone.
        if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
            return value
        if isinstance(value, TIME_TYPES) and getattr(value, "tzinfo", None) is None:
            return value
        text = re.sub("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", lambda m: f"_x{ord(m[0]):04X}_", _text(value))
        if len(text) > _SHEET_CELL_CHARACTERS:
            raise InputError(
                f"row {number} has a cell of more than {_SHEET_CELL_CHARACTERS:,} characters, which a workbook "
                "cannot hold. Write .csv or .jsonl instead."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # or openpyxl would make a formula of "=..."
        return cell

    try:
        for number, row in enumerate(itertools.chain([names], rows), 1):
            if number > _SHEET_ROWS:
                raise InputError(f"a workbook holds at most {_SHEET_ROWS:,} rows. Write .csv or .jsonl instead.")
            sheet.append([cell_for(value, number) for value in row])
    finally:
        # Only saving removes openpyxl's temporary file. If the disk is full, its own `save` leaves that file and the
        # archive open, and each prints a traceback when it is collected.
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, closing(sheet._writer):
            ExcelWriter(book, archive).write_data()


_WRITERS: dict[str, Callable[[Path, list[str], Rows], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_workbook,
}
