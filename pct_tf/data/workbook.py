"""Excel workbooks. No formula or macro is run, and openpyxl parses the XML through defusedxml."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import openpyxl

from pct_tf.data import options as limits
from pct_tf.data.column_names import is_header
from pct_tf.data.columns import HEAD_ROWS, grid_from_rows
from pct_tf.data.grid import Grid, Row
from pct_tf.data.options import ReadOptions
from pct_tf.data.text_files import Blob
from pct_tf.errors import InputError, option, unknown

# XML cannot hold control characters, so Excel writes a carriage return as _x000D_. openpyxl leaves that as it is.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")


def read_workbook(blob: Blob, options: ReadOptions) -> Grid:
    _check_archive(blob)
    sheet = _choose_sheet(blob, options)
    return grid_from_rows(blob.name, _rows(blob, sheet), {"format": "xlsx", "sheet": sheet}, "row", options)


def _check_archive(blob: Blob) -> None:
    try:
        with blob.open() as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise InputError(f"{blob.name} is a damaged or cut workbook or zip file. Get it again.") from error
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(f"{blob.name} is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{blob.name} unpacks to more than the limit of {limits.MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
        )


@contextmanager
def _opened(blob: Blob, results: bool = False) -> Iterator[Any]:
    with blob.open() as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we don't read
                book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
            yield book
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever zipfile, zlib or the XML parser raises
            raise InputError(f"{blob.name} is a damaged workbook ({error!s:.80}). Save it again.") from error


def _sheet_rows(book: Any, sheet: str) -> Iterator[Any]:
    # Some programs record too small a size, and openpyxl would stop there.
    book[sheet].reset_dimensions()
    return book[sheet].iter_rows()


def _choose_sheet(blob: Blob, options: ReadOptions) -> str:
    with _opened(blob) as book:
        names = [sheet.title for sheet in book.worksheets]
        if options.sheet is not None:
            for name in names:
                if name.strip().casefold() == options.sheet.strip().casefold():
                    return name
            raise unknown(f"sheet of {blob.name}:", options.sheet, names)
        heads = {
            sheet.title: [
                [cell.value for cell in row] for row in itertools.islice(_sheet_rows(book, sheet.title), HEAD_ROWS)
            ]
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    with_header = [name for name, rows in heads.items() if any(is_header(row, options) for row in rows)]
    filled = [name for name, rows in heads.items() if any(cell is not None for row in rows for cell in row)]
    candidates = with_header or filled
    if not candidates:
        raise InputError(f"{blob.name} is empty.")
    if len(candidates) > 1:
        raise InputError(f"{blob.name} has several sheets of data: {', '.join(candidates)}. Pass {option('sheet')}.")
    return candidates[0]


def _rows(blob: Blob, sheet: str) -> Iterator[Row]:
    with ExitStack() as stack:
        results = None
        for number, row in enumerate(_sheet_rows(stack.enter_context(_opened(blob)), sheet), 1):
            cells = [_value(cell) for cell in row]
            if any(cell.data_type == "f" for cell in row):
                # openpyxl gives either formulas or their saved results. A formula with no result is text that a
                # program wrote with a leading "=".
                results = results or enumerate(_sheet_rows(stack.enter_context(_opened(blob, True)), sheet), 1)
                saved = next(other for place, other in results if place == number)
                cells = [
                    cell if result.value is None and result.data_type != "str" else _value(result)
                    for cell, result in zip(cells, saved, strict=True)
                ]
            if any(cell is not None and str(cell).strip() for cell in cells):
                yield number, cells


def _value(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), cell.value)
    return cell.value
