"""Turning a grid's rows into pairs, a block at a time, and noting why a row cannot be used."""

import ast
import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from pct_tf.data import options as limits
from pct_tf.data.column_names import GROUPS, is_of_answers, passage_of, plain_name
from pct_tf.data.grid import Grid, Unreadable, cell_text, shorten
from pct_tf.data.options import ReadOptions
from pct_tf.data.table import NO_LABEL, make_table
from pct_tf.errors import InputError
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.processing import CONTEXT_SEPARATOR, is_blank, joined_contexts, plain_premise
from pct_tf.tasks.task import Task

# Some rows of PAWS-X were never translated, and have this in place of a sentence.
PLACEHOLDER = "NS"
PLACEHOLDER_PROBLEM = f"a sentence is the placeholder {PLACEHOLDER}"
# What a spreadsheet shows where a formula failed, in English, German, French and Spanish. It counts as an empty cell.
_ERROR_VALUES = re.compile(
    r"#(N/A|NV|N/D|[¡¿]?(VALUE|WERT|VALEUR|VALOR|REF|BEZUG|DIV/0|NAME|NOM|NOMBRE|NUM|ZAHL|NULL|ERROR|SPILL|CALC)[!?])"
    r"|Err:5\d\d"
)
# A string of Python's. NumPy puts no comma after it, and Python would then join it with the next.
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"),?""")
_STRINGS = re.compile(rf"\[(?:\s*+{_QUOTED.pattern})*+\s*\]\s*")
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
    grid: Grid, roles: dict[str, int], task: Task | None, options: ReadOptions, size: int, lenient: bool = False
) -> Iterator[Block]:
    """A malformed row is an error or, if `lenient`, that row's problem. It is an error there too if no row is good."""
    templates = task.prompt().templates if task else {}
    default = normalize_language(options.language or "")
    if default and not _is_language(default, templates):
        raise InputError(f"{options.language!r} is no language. {_LANGUAGE_ADVICE}")
    names, is_first = (grid.columns[roles["premise"]], grid.columns[roles["hypothesis"]]), True
    while rows := list(itertools.islice(grid.rows, size)):
        places, cells = zip(*rows, strict=True)
        faults = {row: each.problem for row, each in enumerate(cells) if type(each) is Unreadable}
        texts = {role: _texts(grid.columns[index], cells, index, role, faults) for role, index in roles.items()}
        texts = {role: _without_errors(own) for role, own in texts.items()}
        marked, blank = texts["premise"], [""] * len(rows)
        if has_lists := CONTEXT_SEPARATOR in "".join(text[-1:] for text in marked):
            texts["premise"] = list(map(plain_premise, marked))
        problems, placeholders = _text_problems(texts, names if "header" in grid.form else None, options)
        written, of_premise = (
            _languages(texts.get(role, blank), problems, templates, faults) for role in ("language", "premise_language")
        )
        if faults and (not lenient or (is_first and len(faults) == len(rows))):
            raise InputError(f"{grid.at(places[min(faults)])}: {faults[min(faults)]}.")
        for row, fault in faults.items():
            problems[row] = fault
        languages = [code or default or (task.source_language if task else "") for code in written]
        pairs = make_table(
            premise=texts["premise"],
            hypothesis=texts["hypothesis"],
            label=np.full(len(rows), NO_LABEL),
            language=languages,
            premise_language=[own or other for own, other in zip(of_premise, languages, strict=True)],
            pair_id=list(map(str.strip, texts.get("id", blank))),
        )
        if has_lists or is_of_answers(*names):
            pairs["contexts"] = [text.removesuffix(CONTEXT_SEPARATOR) + CONTEXT_SEPARATOR for text in marked]
        if "question" in texts:
            pairs["question"] = list(map(str.strip, texts["question"]))
        if not default and "" in written:
            pairs["no_language"] = [not code for code in written]
        yield Block(places, cells, pairs, texts.get("label", blank), problems, placeholders)
        is_first = False


def _text_problems(
    texts: dict[str, list[str]], header: tuple[str, str] | None, options: ReadOptions
) -> tuple[list[str | None], list[int]]:
    """Say why each row's texts cannot be used, and list the rows that are kept with a placeholder."""
    problems: list[str | None] = [None] * len(texts["premise"])
    placeholders, names = [], header or (None, None)
    for row, pair in enumerate(zip(texts["premise"], texts["hypothesis"], strict=True)):
        if len(pair[0].strip()) > 8 and len(pair[1].strip()) > 8 and pair[1] != names[1]:
            continue  # most rows, and quickly
        if is_blank(pair[0]):
            problems[row] = "the premise is empty"
        elif is_blank(pair[1]):
            problems[row] = "the hypothesis is empty"
        elif (pair[0].lstrip("\ufeff"), pair[1]) == names:
            # Files that were joined end to end have one at each seam.
            problems[row] = "it repeats the header"
        elif PLACEHOLDER in (pair[0].strip(), pair[1].strip()):
            if options.drop_placeholders:
                problems[row] = PLACEHOLDER_PROBLEM
            else:
                placeholders.append(row)
    return problems, placeholders


def _texts(name: str, cells: Sequence[Sequence[Any]], index: int, role: str, faults: dict[int, str]) -> list[str]:
    """Give a column's texts, and add to `faults` the rows that have none. A list's passages get an end mark."""
    texts = [row[index] for row in cells]
    if role == "premise" and not any(plain_name(name) in group for group in GROUPS["premise"]):
        texts = [_saved_list(text) if type(text) is str and text.startswith("[") else text for text in texts]
    if set(map(type, texts)) == {str} and max(map(len, texts)) <= limits.MAX_CELL_CHARACTERS:
        with suppress(UnicodeError):
            "".join(texts).encode("utf-32")  # the quickest way to find half a surrogate pair
            return texts
    for row, cell in enumerate(texts):
        texts[row] = ""
        try:
            text = cell if type(cell) is str else _typed_text(cell, role)
            text.encode()
        except TypeError as error:
            advice = "" if " " in str(error) else ", not one text. Give each pair its own row, with one label"
            if role != "question":  # a column such as `input` may hold anything
                faults.setdefault(row, f"{name!r} holds {'a ' * bool(advice)}{error}{advice}")
        except UnicodeError:
            faults.setdefault(row, f"{name!r} is not valid Unicode. Mend it")
        else:
            if len(text) > limits.MAX_CELL_CHARACTERS:
                limit = f"{limits.MAX_CELL_CHARACTERS:,} characters"
                faults.setdefault(row, f"a cell is longer than the limit of {limit}. Shorten it")
            else:
                texts[row] = text
    return texts


def _saved_list(text: str) -> str | list[Any]:
    """Read a list of passages that JSON, Python or NumPy wrote into a cell. Other text comes back as it is."""
    in_python = _QUOTED.sub(r"\1,", text) if _STRINGS.fullmatch(text) else text
    for read, written in ((json.loads, text), (ast.literal_eval, in_python)) if text.rstrip().endswith("]") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            if isinstance(items := read(written), list) and all(isinstance(each, str | dict) for each in items):
                return items
    return text


def _typed_text(cell: Any, role: str) -> str:
    """A list of passages is one premise, and a list of one or none stands for its item."""
    if not isinstance(cell, list | tuple | np.ndarray) or (len(cell) > 1 and role != "premise"):
        return str(cell_text(cell))
    passages = [cell_text(passage_of(item)) for item in cell]
    return joined_contexts(passages) if role == "premise" else "".join(passages)


def _without_errors(texts: list[str]) -> list[str]:
    return ["" if len(text) < 12 and _ERROR_VALUES.fullmatch(text.strip()) else text for text in texts]


def _is_language(code: str, templates: Collection[str]) -> bool:
    """Whether a normalized value can be a language. A task may keep a template under any other word."""
    return re.fullmatch("[a-z]{2,3}", code) is not None or code in templates


def _languages(
    written: list[str], problems: list[str | None], templates: Collection[str], faults: dict[int, str]
) -> list[str]:
    codes = {text: normalize_language(text) for text in set(written)}
    if wrong := {text for text, code in codes.items() if code and not _is_language(code, templates)}:
        for row, (text, problem) in enumerate(zip(written, problems, strict=True)):
            if text in wrong and problem is None:
                advice = f"{_LANGUAGE_ADVICE} Rename the column if it holds something else"
                faults.setdefault(row, f"{shorten(text)} is no language. {advice}")
    return ["" if text in wrong else codes[text] for text in written]
