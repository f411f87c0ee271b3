"""Reading pairs: all at once for training and scoring, or a chunk at a time for prediction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pct_tf.data.annotations import annotator_column, has_two_labels, mark_rejected, settle_votes
from pct_tf.data.blocks import PLACEHOLDER, read_blocks
from pct_tf.data.columns import find_columns, label_names_column
from pct_tf.data.grid import Grid, cell_text, shorten
from pct_tf.data.labels import (
    distinct_labels,
    label_names,
    match_labels,
    merge_labels,
    names_beside,
    no_label_marks,
    refuse_two_numbers,
    tidy_label,
    with_support_map,
)
from pct_tf.data.options import DEFAULT_OPTIONS, ReadOptions
from pct_tf.data.sources import Source, open_grid
from pct_tf.data.table import COLUMNS, NO_LABEL, stack, take
from pct_tf.errors import InputError, option
from pct_tf.progress import notice
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task

_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Chunk:
    """Consecutive input rows: their own columns, their pairs, and for each unusable row the reason."""

    original: pd.DataFrame
    pairs: pd.DataFrame
    problems: list[str | None]
    # The rows' numbers in the source, and what those count, such as "line".
    places: Sequence[int]
    unit: str

    def split(self, rows: int) -> list["Chunk"]:
        """Split into the first `rows` rows and the rest."""
        return [
            Chunk(take(self.original, part), take(self.pairs, part), self.problems[part], self.places[part], self.unit)
            for part in (slice(rows), slice(rows, None))
        ]


@dataclass(frozen=True)
class Reading:
    """A source's usable pairs, and how it was understood."""

    name: str
    pairs: pd.DataFrame
    # For each pair, its position among all the source's rows.
    positions: np.ndarray
    total_rows: int
    labels: Sequence[str]
    # Whether the source numbers its labels, and so gives them an order.
    numbered: bool
    form: dict[str, str]
    columns: dict[str, str]
    # For each reason, how many rows were left out and where the first ones are.
    left_out: dict[str, str]
    placeholders: int
    notes: list[str]
    # For each label of the task, its position among `labels`, of which one may stand for several.
    merged: list[int]

    def announce(self) -> None:
        for note in self.notes:
            notice(note)
        for reason, rows in self.left_out.items():
            notice(f"{self.name}: left out {rows}: {reason}.")
        if self.placeholders:
            notice(placeholder_note(self.name, self.placeholders))


def count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def placeholder_note(name: str, count: int) -> str:
    return (
        f"{name}: kept {count_rows(count)} with the placeholder {PLACEHOLDER} for a sentence, as published scores "
        f"do. {option('drop_placeholders', True)} leaves them out."
    )


def read_pairs(
    source: Source, task: Task, options: ReadOptions = DEFAULT_OPTIONS, *, labelled: bool = True
) -> pd.DataFrame:
    """The usable pairs of a path, a DataFrame, a list of dicts or a dataset. Notices count the rest."""
    reading = examine(source, task, options, labelled=labelled)
    reading.announce()
    require_pairs(reading)
    return reading.pairs


def require_pairs(reading: Reading) -> None:
    if reading.pairs.empty:
        reasons = "".join(f" In {rows}, {reason}." for reason, rows in reading.left_out.items())
        raise InputError(f"{reading.name} has no usable pair.{reasons}")


def file_labels(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> tuple[list[str], list[str]]:
    """A file's labels (numbers in order, names as they first come) and its languages, the commonest first."""
    reading = examine(source, None, options, labelled=True)
    reading.announce()
    require_pairs(reading)
    codes = pd.concat([reading.pairs["language"], reading.pairs["premise_language"]])
    counts = codes[codes != ""].value_counts(sort=False).to_dict()
    return list(reading.labels), sorted(counts, key=lambda code: -counts[code])


def read_with_task(
    source: Source, task: Task | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> tuple[pd.DataFrame, Task]:
    """Read training pairs, and give their task with the source's column names.

    With no task, it is one of the source's labels and its commonest language. Named labels are sorted, so that a file
    with its rows in another order gives its probabilities in the same one.
    """
    reading = examine(source, task, options, labelled=True)
    reading.announce()
    require_pairs(reading)
    # A later table with our own names must keep their meaning.
    is_ours = reading.form.get("header") == "none" or {reading.columns[role] for role in COLUMNS[:2]} == set(
        COLUMNS[:2]
    )
    columns = {} if is_ours else reading.columns
    if task:
        return reading.pairs, replace(task, columns=columns)
    if len(reading.labels) < 2:
        raise InputError(f"every pair of {reading.name} has the label {reading.labels[0]!r}. Add some with another.")
    labels = list(reading.labels) if reading.numbered else sorted(reading.labels, key=str.casefold)
    pairs, position = reading.pairs, {label: index for index, label in enumerate(labels)}
    language = pairs["language"].replace("", "en").mode()[0]
    filled = {name: pairs[name].replace("", language) for name in ("language", "premise_language")}
    pairs = pairs.assign(label=np.array([position[label] for label in reading.labels])[pairs["label"]], **filled)
    return pairs, replace(load_task({"name": "pairs", "labels": labels, "source_language": language}), columns=columns)


def stream_pairs(
    source: Source, task: Task, options: ReadOptions = DEFAULT_OPTIONS, *, chunk_rows: int = 2048
) -> Iterator[Chunk]:
    """Every row of the source, usable or not, in order. Labels are not read."""
    options = replace(options, trained_columns=task.columns)
    grid = open_grid(source, options)
    roles = find_columns(grid, options, labelled=False)
    for note in _opening_notes(grid, roles, options):
        notice(note)
    names = distinct_names(grid.columns)
    for block in read_blocks(grid, roles, task, options, chunk_rows, lenient=True):
        original = pd.DataFrame(list(block.cells), columns=names, dtype=object)
        yield Chunk(original, block.pairs, block.problems, block.places, grid.unit)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """Column names fit to be keys: a blank one is named for its position, and a repeated one is numbered."""
    names: list[str] = []
    for position, column in enumerate(columns, 1):
        name = column if column.strip() else f"column_{position}"
        while name in names or (name != column and name in columns):
            name += f"_{position}"
        names.append(name)
    return names


def examine(
    source: Source,
    task: Task | None,
    options: ReadOptions,
    *,
    labelled: bool | None,
    keep_unlabelled: bool = False,
    merges: bool = False,
) -> Reading:
    """Read a whole source, with no notice. With `labelled` None, labels are read if there are any.

    Where some rows have a label, the others are left out, unless `keep_unlabelled` is set.
    With `merges`, a label of the source may stand for several of the task's, as "unsupported" does.
    """
    options = replace(options, trained_columns=task.columns) if task else options
    grid = open_grid(source, options)
    roles = find_columns(grid, options, labelled is not False)
    if labelled and "label" not in roles:
        listed = ", ".join(shorten(name, 25) for name in grid.columns[:20])
        raise InputError(f"{grid.name} has no label column among {listed}. Name it with {option('label_column')}.")
    names_column, by_column = label_names_column(grid, roles), annotator_column(grid)
    annotators: list[str] = []
    tables, codes, problems, placeholders = [], [], [], []
    places: list[int] = []
    written: dict[str, int] = {}  # each spelling of a label, with its number in order of appearance
    beside: dict[tuple[str, str], int] = {}  # each spelling with a name beside it, and their first place
    for block in read_blocks(grid, roles, task, options, _BLOCK_ROWS):
        if "label" in roles:
            mark_rejected(grid, roles, block)
        texts = ["" if problem else text for text, problem in zip(block.written_labels, block.problems, strict=True)]
        codes += [written.setdefault(text, len(written)) for text in texts]
        if names_column is not None:
            for text, cells, place in zip(texts, block.cells, block.places, strict=True):
                if isinstance(cells[names_column], str):
                    beside.setdefault((text, cell_text(cells[names_column])), place)
        placeholders += [len(places) + row for row in block.placeholders]
        annotators += [] if by_column is None else [str(cells[by_column] or "") for cells in block.cells]
        tables.append(block.pairs)
        places += block.places
        problems += block.problems
    notes = _opening_notes(grid, roles, options)
    table, merged = stack(tables), list(range(len(task.labels) if task else 0))
    for text in [text for text in written if has_two_labels(text, {*written, *(task.labels if task else ())})]:
        for row in np.flatnonzero(np.array(codes) == written[text]):
            problems[row] = f"it has two labels, {shorten(text)}"
        written = {" " * (len(written) + own) if other == text else other: own for other, own in written.items()}
    if task and merges and "label" in roles:
        options = with_support_map(written, grid.columns[roles["label"]], task, options)
        task, merged = merge_labels(task, options)
    labels = list(task.labels if task else ())
    if "label" in roles and codes:
        stated = enumerate(grid.class_names.get(grid.columns[roles["label"]], ()))
        class_names = {str(number): str(name) for number, name in stated} or names_beside(beside, task, options, grid)
        names = label_names(list(written), class_names, task, options)
        none = no_label_marks(names, np.bincount(codes).tolist(), task)
        if task is None:
            labels, indices = distinct_labels(list(written), names, none)
        else:
            if "contexts" in table:
                refuse_two_numbers(names, task, options, grid)
            firsts = [places[row] for row in np.unique(codes, return_index=True)[1]]
            indices, note = match_labels(zip(names, firsts, strict=True), task, options.label_order, grid, none)
            notes += [note] if note else []
        table["label"] = np.array(indices, np.int64)[codes]
        if not keep_unlabelled and (labelled or (table["label"] != NO_LABEL).any()):
            for row in np.flatnonzero(table["label"] == NO_LABEL):
                problems[row] = problems[row] or "there is no label (empty, - or -1)"
            notes += settle_votes(grid, table, annotators, problems)
    left_out = defaultdict(list)
    for place, problem in zip(places, problems, strict=True):
        if problem:
            left_out[problem].append(place)
    kept = np.flatnonzero([problem is None for problem in problems])
    return Reading(
        name=grid.name,
        pairs=take(table, kept) if left_out else table,
        positions=kept,
        total_rows=len(table),
        labels=labels,
        numbered=not any(character.isalpha() for text in written for character in tidy_label(text)),
        form=grid.form,
        columns={role: grid.columns[index] for role, index in roles.items()},
        left_out={reason: some_places(grid.unit, rows, len(rows)) for reason, rows in left_out.items()},
        placeholders=sum(problems[row] is None for row in placeholders),
        notes=notes,
        merged=merged,
    )


def some_places(unit: str, places: Sequence[int], count: int) -> str:
    """Count some rows, and name the first of them."""
    first = ", ".join(map(str, places[:5])) + (", ..." if count > 5 else "")
    return f"{count_rows(count)} ({unit}{'s' * (count > 1)} {first})"


def _opening_notes(grid: Grid, roles: dict[str, int], options: ReadOptions) -> list[str]:
    if grid.has_header or options.no_header:
        return list(grid.notes)
    meaning = ", ".join(f"{index + 1} {role}" for role, index in roles.items())
    return [*grid.notes, f"{grid.name} has no header, so its first row is a pair. Columns: {meaning}."]
