"""What every format is read into: named columns, and numbered rows of cells."""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# A row's place in its source, counted from 1, and its cells.
Row = tuple[int, Sequence[Any]]


class Unreadable(list[Any]):
    """The cells of a row that is malformed, with the `problem`. Prediction goes on past it, and all else stops."""

    def __init__(self, cells: Sequence[Any], problem: str) -> None:
        super().__init__(cells)
        self.problem = problem


@dataclass
class Grid:
    """A source's rows before any column has a meaning. They can be read once."""

    name: str
    columns: list[str]
    # Each row has one cell for each column.
    rows: Iterator[Row]
    # How the source was understood, for `pct data check`.
    form: dict[str, str]
    # What a row's place counts, in messages.
    unit: str = "line"
    has_header: bool = True
    # The names behind the numbers of a Hugging Face ClassLabel column.
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def at(self, place: int) -> str:
        """The source and a row of it, as a message names them."""
        return f"{self.name}, {self.unit} {place}"


def is_missing(cell: object) -> bool:
    return cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float | np.floating) and cell != cell)


def cell_text(cell: object) -> str:
    """A cell of a typed format as the text that its author saw. Raises TypeError for a list or an object."""
    if isinstance(cell, str):
        return cell
    if is_missing(cell):
        return ""
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, list | tuple | dict | set | np.ndarray):
        raise TypeError(type(cell).__name__)
    if (type(cell) is float or isinstance(cell, np.floating)) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell)


def shorten(text: str, length: int = 40) -> str:
    """A cell as a message quotes it."""
    return repr(text if len(text) <= length else text[:length] + "…")
