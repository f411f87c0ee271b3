"""Which row is the header, and which column is which."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pct_tf.data.column_names import GROUPS, PAIR_ROLES, asked_name, is_header, naming_advice, plain_name, role_matches
from pct_tf.data.grid import Grid, Row, Unreadable, cell_text, is_missing, shorten
from pct_tf.data.options import ReadOptions
from pct_tf.errors import InputError, option

HEAD_ROWS = 50
_PAIRS_ONLY = "pct-tf classifies pairs of texts, and needs each of the two in a column of its own."
_KNOWN = {name for role, groups in GROUPS.items() if role != "question" for group in groups for name in group}
_YES_OR_NO = {"yes", "no", "true", "false", "0", "1", "-1", ""}


def grid_from_rows(name: str, rows: Iterator[Row], form: dict[str, str], unit: str, options: ReadOptions) -> Grid:
    """Find the header among the first rows of a delimited file or a sheet. `rows` has no empty row."""
    head = list(itertools.islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    found = None if options.no_header else _header_position(head, options)
    if found is None:
        widths = [_filled_width(cells) for _, cells in head]
        columns = [f"column_{number + 1}" for number in range(max(sorted(set(widths))[::-1], key=widths.count))]
        grid = Grid(name, columns, iter(()), {**form, "header": "none"}, unit, has_header=False)
        if len(columns) < 3 and all(re.search(r"\[SEP\]|</s>", str(cells[0])) for _, cells in head[-5:]):
            raise InputError(f"{grid.at(head[-1][0])}: column 1 joins both texts with a separator token. {_PAIRS_ONLY}")
        if not options.no_header:
            _check_headerless(grid, head, options)
    else:
        place, cells = head[found]
        columns = [cell_text(cell) for cell in cells[: _filled_width(cells)]]
        head = head[found + 1 :]
        # Cells past the last name are a column of their own if the header has room for them, or in a sheet.
        filled = max((_filled_width(cells) for _, cells in head), default=0)
        columns += [""] * ((filled if unit == "row" else min(filled, len(cells))) - len(columns))
        grid = Grid(name, columns, iter(()), {**form, "header": f"{unit} {place}"}, unit)
    grid.rows = _fitted(grid, itertools.chain(head, rows))
    return grid


def _header_position(head: list[Row], options: ReadOptions) -> int | None:
    for position, (_, cells) in enumerate(head):
        if is_header(cells, options):
            return position
    # A header that names one text is still the header, and `find_columns` says what it lacks.
    named = [role for role in PAIR_ROLES[:2] if not (asked_name(role, options) or "0").isdecimal()]
    if named and all(role_matches(role, head[0][1], options) for role in named):
        return 0
    by_number = any((asked_name(role, options) or "").isdecimal() for role in ("premise", "hypothesis"))
    return 0 if by_number and _looks_like_names(head) else None


def _filled_width(cells: Sequence[object]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell_text(cell).strip()), default=0)


def _looks_like_names(head: list[Row]) -> bool:
    """Whether the first full row is a header with names that we don't know."""
    rows = [[cell_text(cell).strip() for cell in cells] for _, cells in head]
    first, *others = [row for row in rows if sum(map(bool, row)) > 1] or rows
    if any(plain_name(cell) in _KNOWN - {"id", "gold", "class", "s1", "s2"} for cell in first):
        return True
    if len(first) > 2 and any(row[2:3] == first[2:3] for row in others):
        return False
    lengths = [max(map(len, row)) for row in others]
    short = all(len(cell.split()) <= 2 and not re.search(r"[.!?。！？]$", cell) for cell in first)
    return short and bool(lengths) and 1.5 * max(map(len, first)) < sum(lengths) / len(lengths)


def _check_headerless(grid: Grid, head: list[Row], options: ReadOptions) -> None:
    place, cells = next((row for row in head if _filled_width(row[1]) > 1), head[0])
    seen = ", ".join(shorten(cell_text(cell), 25) for cell in cells[:8])
    asked = [name for role in GROUPS if (name := asked_name(role, options))]
    if len(grid.columns) < 2:
        raise InputError(
            f"{grid.at(place)}: found one column, {seen}. {_PAIRS_ONLY} If it has two, pass {option('separator')}."
        )
    if named := [name for name in asked if not name.isdecimal()]:
        raise InputError(f"{grid.at(place)}: found no header with {', '.join(map(repr, named))}, only {seen}.")
    if _looks_like_names(head):
        _refuse_one_text(grid.at(place), [cell_text(cell) for cell in cells])
        raise InputError(
            f"{grid.at(place)}: cannot tell the premise and the hypothesis among {seen}. {naming_advice()}, "
            f"or pass {option('no_header', True)} if this {grid.unit} is a pair."
        )
    if asked_name("premise", options) and asked_name("hypothesis", options):
        return
    texts = [[cell_text(cell).strip() for _, cells in head for cell in cells[index : index + 1]] for index in range(3)]
    spaced = [sum(" " in text for text in column) for column in texts]
    text_comes_last = spaced[2] > len(head) / 2 and min(spaced[:2]) == 0 and len(set(texts[2])) > len(head) / 2
    numbered = any(all(re.fullmatch(r"-?\d*", text) for text in column) for column in texts[:2])
    for own, other in ((0, 1), (1, 0)) if len(grid.columns) == 2 and len(head) > 3 else ():
        is_short = not spaced[other] and max(map(len, texts[other])) < 20
        if is_short and 2 * len(set(texts[other])) <= len(head) and max(map(len, texts[own])) >= 20:
            raise InputError(
                f"{grid.at(place)}: column {other + 1} holds labels, which leaves only column {own + 1} for text. "
                f"{_PAIRS_ONLY} If it joins both, split it. If these are pairs, pass {option('no_header', True)}."
            )
    if len(grid.columns) > 3 or text_comes_last or (numbered and len(grid.columns) == 3):
        raise InputError(
            f"{grid.at(place)}: found no header, and {seen} is not premise, hypothesis, label. {naming_advice()}, "
            "by name or by number from 1."
        )


def _refuse_one_text(where: str, columns: Sequence[str]) -> None:
    others = {name for role in ("label", "language", "id") for group in GROUPS[role] for name in group}
    if len(texts := [name for name in columns if plain_name(name) and plain_name(name) not in others]) == 1:
        raise InputError(f"{where}: found one column of text, {shorten(texts[0])}. {_PAIRS_ONLY}")


def _first_vote_column(columns: list[str]) -> int | None:
    """In GLUE's SNLI and MultiNLI, a row has a cell for each of its annotators, and then the gold label."""
    is_glue = columns[:1] == ["index"] and columns[-1] == "gold_label" and "label1" in columns
    return columns.index("label1") if is_glue else None


def _fitted(grid: Grid, rows: Iterator[Row]) -> Iterator[Row]:
    """The rows, each padded to one cell for each column."""
    width = len(grid.columns)
    votes = _first_vote_column(grid.columns)
    for place, cells in rows:
        if type(cells) is Unreadable:
            cells += [""] * (width - len(cells))
        elif len(cells) != width:
            if votes and _filled_width(cells) > votes + 1 and all(" " not in str(cell) for cell in cells[votes:]):
                *others, gold = cells[: _filled_width(cells)]
                cells = [*[*others, *[""] * width][: width - 1], gold]
            if _filled_width(cells) > width:
                fix = "Name every column in the header"
                fix += "" if grid.unit == "row" else ", and put quotes around text that holds a separator"
                kept = [*cells[: width - 1], " | ".join(map(cell_text, cells[width - 1 :]))]
                yield place, Unreadable(kept, f"{_filled_width(cells)} cells, where {width} are expected. {fix}")
                continue
            cells = [*cells[:width], *[""] * (width - len(cells))]
        yield place, cells


def find_columns(grid: Grid, options: ReadOptions, labelled: bool) -> dict[str, int]:
    """The position of each role that the grid has. Unless `labelled`, the label is not looked for."""
    roles = [role for role in GROUPS if labelled or role != "label"]
    listed = ", ".join(shorten(name, 25) for name in grid.columns[:20])
    found: dict[str, int] = {}
    head = list(itertools.islice(grid.rows, HEAD_ROWS))
    grid.rows = itertools.chain(head, grid.rows)
    samples = [
        [cells[index] for _, cells in head if not is_missing(cells[index])] for index in range(len(grid.columns))
    ]
    options = _with_answer_as_text(grid, samples, options)
    for role in sorted(roles, key=lambda role: asked_name(role, options) is None):
        asked, flag = asked_name(role, options), option(f"{role}_column")
        matches = role_matches(role, grid.columns, options)
        if asked is None:
            if not grid.has_header:
                matches = [index for index in range(min(3, len(grid.columns))) if PAIR_ROLES[index] == role]
            matches = [index for index in matches if index not in found.values()]
            # Tools write every field that they know of, also those that are empty throughout.
            matches = [
                index for index in matches if any(str(cell) not in ("", "[]") for cell in samples[index])
            ] or matches
        elif not matches and asked.isdecimal() and 1 <= int(asked) <= len(grid.columns):
            matches = [int(asked) - 1]
        if len(matches) > 1:
            both = " and ".join(f"{grid.columns[index]!r} (column {index + 1})" for index in matches)
            raise InputError(f"{grid.name}: {both} could each be the {role}. Choose with {flag}, by name or number.")
        if matches and matches[0] in found.values():
            raise InputError(f"{grid.name}: {flag} names {asked!r}, which is named for another role too.")
        if matches:
            found[role] = matches[0]
        elif asked is not None:
            raise InputError(f"{grid.name} has no column {asked!r}, which {flag} names. Its columns: {listed}.")
        elif role in ("premise", "hypothesis"):
            _refuse_one_text(grid.name, grid.columns)
            raise InputError(f"{grid.name} has no {role} column among {listed}. Name it with {flag}.")
    _refuse_ignored_source(grid, samples, found, options)
    return {role: found[role] for role in roles if role in found}


def _with_answer_as_text(grid: Grid, samples: list[list[object]], options: ReadOptions) -> ReadOptions:
    """BoolQ's `answer` is a label. Beside the same columns, one that is not yes or no is the text to check."""
    labels = [] if options.label_column or options.hypothesis_column else role_matches("label", grid.columns, options)
    for index in (index for index in labels if plain_name(grid.columns[index]) == "answer"):
        if any(str(cell).strip().casefold().removesuffix(".0") not in _YES_OR_NO for cell in samples[index]):
            return replace(options, hypothesis_column=grid.columns[index])
    return options


def _refuse_ignored_source(
    grid: Grid, samples: list[list[object]], found: dict[str, int], options: ReadOptions
) -> None:
    """A question is the premise of its answer only if no other column looks like the answer's source."""
    own = found["premise"]
    if options.premise_column or options.trained_columns or plain_name(grid.columns[own]) != "question":
        return
    words = [sum(len(str(cell).split()) for cell in cells) for cells in samples]
    for index, name in enumerate(grid.columns):
        if index not in found.values() and words[index] > max(words[own], 6 * len(samples[own])):
            raise InputError(
                f"{grid.name}: {grid.columns[own]!r} and {name!r} could each be the premise. "
                f"Choose with {option('premise_column')}."
            )


def column_named(grid: Grid, names: Collection[str]) -> int | None:
    """Find the first column with one of these names, which are in lower case and have no spaces or underscores."""
    return next((index for index, name in enumerate(grid.columns) if plain_name(name) in names), None)


def label_names_column(grid: Grid, roles: dict[str, int]) -> int | None:
    """The position of a column that spells out the label column's numbers, such as `label_text` beside `label`."""
    if "label" not in roles:
        return None
    label = plain_name(grid.columns[roles["label"]])
    return column_named(grid, {label + ending for ending in ("text", "name", "str", "string")})
