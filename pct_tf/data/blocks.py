"""Turning a grid's rows into pairs, a block at a time, and noting why a row cannot be used."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data import options as limits
from pct_tf.data.grid import Grid, cell_text, shorten
from pct_tf.data.options import ReadOptions
from pct_tf.data.table import NO_LABEL, make_table
from pct_tf.errors import InputError
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.processing import is_blank
from pct_tf.tasks.task import Task

# Some rows of PAWS-X were never translated, and have this in place of a sentence.
PLACEHOLDER = "NS"
PLACEHOLDER_PROBLEM = f"a sentence is the placeholder {PLACEHOLDER}"
# What a spreadsheet shows where a formula failed, in English, German, French and Spanish. It counts as an empty cell.
_ERROR_VALUES = re.compile(
    r"#(N/A|NV|N/D|[¡¿]?(VALUE|WERT|VALEUR|VALOR|REF|BEZUG|DIV/0|NAME|NOM|NOMBRE|NUM|ZAHL|NULL|ERROR|SPILL|CALC)[!?])"
    r"|Err:5\d\d"
)
# Where retrieval tools keep a passage's text.
_PASSAGE_KEYS = ("text", "content", "page_content")
_LANGUAGE_ADVICE = "Write a code such as de, zh-CN or fra_Latn, or an English name such as German."


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a grid, and the pairs made of them."""

    places: Sequence[int]
    cells: Sequence[Sequence[Any]]
    # One row for each row of cells, with no labels yet.
    pairs: pd.DataFrame
    written_labels: Sequence[str]
    problems: list[str | None]
    placeholders: list[int]


def read_blocks(
    grid: Grid, roles: dict[str, int], task: Task | None, options: ReadOptions, size: int
) -> Iterator[Block]:
    templates = task.prompt().templates if task else {}
    default = normalize_language(options.language or "") or (task.source_language if task else "")
    if default and not _is_language(default, templates):
        raise InputError(f"{options.language!r} is no language. {_LANGUAGE_ADVICE}")
    names = (grid.columns[roles["premise"]], grid.columns[roles["hypothesis"]])
    while rows := list(itertools.islice(grid.rows, size)):
        places, cells = zip(*rows, strict=True)
        texts = {role: _texts(grid, places, cells, index, role) for role, index in roles.items()}
        texts = {role: _without_errors(own) for role, own in texts.items()}
        blank = [""] * len(rows)
        problems: list[str | None] = [None] * len(rows)
        placeholders = []
        for row, pair in enumerate(zip(texts["premise"], texts["hypothesis"], strict=True)):
            if len(pair[0].strip()) > 8 and len(pair[1].strip()) > 8 and pair[1] != names[1]:
                continue  # most rows, and quickly
            if is_blank(pair[0]):
                problems[row] = "the premise is empty"
            elif is_blank(pair[1]):
                problems[row] = "the hypothesis is empty"
            elif pair[1] == names[1] and pair[0].lstrip("\ufeff") == names[0] and "header" in grid.form:
                # Files that were joined end to end have one at each seam.
                problems[row] = "it repeats the header"
            elif PLACEHOLDER in (pair[0].strip(), pair[1].strip()):
                if options.drop_placeholders:
                    problems[row] = PLACEHOLDER_PROBLEM
                else:
                    placeholders.append(row)
        languages = _languages(grid, places, texts.get("language", blank), problems, templates)
        languages = [code or default for code in languages]
        premise_languages = _languages(grid, places, texts.get("premise_language", blank), problems, templates)
        pairs = make_table(
            premise=texts["premise"],
            hypothesis=texts["hypothesis"],
            label=np.full(len(rows), NO_LABEL),
            language=languages,
            premise_language=[own or other for own, other in zip(premise_languages, languages, strict=True)],
            pair_id=list(map(str.strip, texts.get("id", blank))),
        )
        yield Block(places, cells, pairs, texts.get("label", blank), problems, placeholders)


def _texts(grid: Grid, places: Sequence[int], cells: Sequence[Sequence[Any]], index: int, role: str) -> list[str]:
    texts = [row[index] for row in cells]
    if set(map(type, texts)) == {str} and max(map(len, texts)) <= limits.MAX_CELL_CHARACTERS:
        with suppress(UnicodeError):
            "".join(texts).encode("utf-32")  # the quickest way to find half a surrogate pair
            return texts
    texts = []
    for place, row in zip(places, cells, strict=True):
        cell = row[index]
        try:
            text = cell if type(cell) is str else _typed_text(cell, role)
            if not text.isascii():
                text.encode()
        except TypeError as error:
            raise InputError(
                f"{grid.at(place)}: {grid.columns[index]!r} holds a {error}, not one text. "
                "Give each pair its own row, with one label."
            ) from error
        except UnicodeError as error:
            raise InputError(f"{grid.at(place)}: {grid.columns[index]!r} is not valid Unicode. Mend it.") from error
        if len(text) > limits.MAX_CELL_CHARACTERS:
            raise InputError(
                f"{grid.at(place)}: a cell is longer than the limit of {limits.MAX_CELL_CHARACTERS:,} characters. "
                "Shorten it."
            )
        texts.append(text)
    return texts


def _typed_text(cell: Any, role: str) -> str:
    """A list of passages is one premise, and a list of one or none stands for its item."""
    if not isinstance(cell, list | tuple | np.ndarray) or (len(cell) > 1 and role != "premise"):
        return str(cell_text(cell))
    passages = (next((x[key] for key in _PASSAGE_KEYS if key in x), x) if isinstance(x, dict) else x for x in cell)
    return "\n".join(map(cell_text, passages))


def _without_errors(texts: list[str]) -> list[str]:
    return ["" if len(text) < 12 and _ERROR_VALUES.fullmatch(text.strip()) else text for text in texts]


def _is_language(code: str, templates: Collection[str]) -> bool:
    """Whether a normalized value can be a language. A task may keep a template under any other word."""
    return re.fullmatch("[a-z]{2,3}", code) is not None or code in templates


def _languages(
    grid: Grid, places: Sequence[int], written: list[str], problems: list[str | None], templates: Collection[str]
) -> list[str]:
    codes = {text: normalize_language(text) for text in set(written)}
    if wrong := {text for text, code in codes.items() if code and not _is_language(code, templates)}:
        for place, text, problem in zip(places, written, problems, strict=True):
            if text in wrong and problem is None:
                raise InputError(
                    f"{grid.at(place)}: {shorten(text)} is no language. {_LANGUAGE_ADVICE} "
                    "Rename the column if it holds something else."
                )
    return ["" if text in wrong else codes[text] for text in written]
