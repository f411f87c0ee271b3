"""Labels as people write them, matched to a task's."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from pct_tf.errors import InputError, option
from pct_tf.pairs.columns import naming_advice
from pct_tf.pairs.grid import Grid, shorten
from pct_tf.pairs.table import NO_LABEL
from pct_tf.tasks import Task

# SNLI and MultiNLI mark a pair on which the annotators did not agree with "-", and their hub copies with -1.
_NONE = ("", "-", "-1")


def tidy_label(text: str) -> str:
    """Without stray spaces, and 1.0 as 1."""
    text = " ".join(text.split())
    return re.sub(r"[.,]0+$", "", text) if re.fullmatch(r"-?\d+[.,]0+", text) else text


def label_index(text: str, task: Task) -> int | None:
    """The position in the task of the label that `text` names, in any letter case or by an alias."""
    names = {**task.label_aliases, **{label: label for label in task.labels}}
    for spelling in (str.casefold, lambda name: re.sub(r"(?<=\w)[ _-](?=\w)", "", _folded(name))):
        found = {label for name, label in names.items() if spelling(tidy_label(name)) == spelling(tidy_label(text))}
        if len(found) == 1:
            return task.labels.index(found.pop())
    return None


def distinct_labels(written: Sequence[str]) -> tuple[list[str], list[int]]:
    """With no task to go by: the labels among `written`, and the position of each written value among them."""
    first: dict[str, str] = {}
    for text in map(tidy_label, written):
        if text not in _NONE:
            first.setdefault(text.casefold(), text)
    keys = sorted(first, key=int) if all(map(_is_number, first)) else list(first)
    positions = {key: position for position, key in enumerate(keys)}
    return [first[key] for key in keys], [positions.get(tidy_label(text).casefold(), NO_LABEL) for text in written]


def match_labels(
    written: Mapping[str, int], task: Task, order: Sequence[str] | None, grid: Grid
) -> tuple[list[int], str | None]:
    """The task's index for each written value, which comes with its first place; and a notice if they are numbers."""
    numbered = _numbering(order, task)
    indices, numbers, names = [], [], []
    for value, place in written.items():
        text = tidy_label(value)
        index = None if order and _is_number(text) else label_index(text, task)
        if index is not None:
            names.append((text, place))
        elif text in _NONE:
            index = NO_LABEL
        elif _is_number(text) and 0 <= int(text) < len(numbered):
            index = numbered[int(text)]
            numbers.append((text, place))
        else:
            raise _unknown_label(text, place, task, numbered, grid)
        indices.append(index)
    if numbers and names:
        (number, place), (name, other) = numbers[0], names[0]
        raise InputError(
            f"{grid.at(place)}: the label is the number {number}, but {grid.unit} {other} has the name {name!r}. "
            f"Use one kind throughout. The task's labels: {', '.join(task.labels)}."
        )
    if not numbers or order:
        return indices, None
    meaning = _meaning(numbered, task)
    fix = f"Pass {option('label_order')} for another order"
    return indices, f"{grid.name}: the labels are numbers, read as {meaning}. {fix}."


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _is_number(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,18}", text) is not None


def _meaning(numbered: Sequence[int], task: Task) -> str:
    return ", ".join(f"{number} {task.labels[index]}" for number, index in enumerate(numbered))


def _numbering(order: Sequence[str] | None, task: Task) -> list[int]:
    if not order:
        return list(range(len(task.labels)))
    indices = [index for name in order if (index := label_index(name, task)) is not None]
    if len(indices) < len(order) or sorted(indices) != list(range(len(task.labels))):
        raise InputError(
            f"{option('label_order')} must name each of {', '.join(task.labels)} once, not {', '.join(order)}."
        )
    return indices


def _unknown_label(text: str, place: int, task: Task, numbered: Sequence[int], grid: Grid) -> InputError:
    if _is_number(text):
        return InputError(
            f"{grid.at(place)}: the label {text} is out of range. Numbers count from 0: {_meaning(numbered, task)}. "
            "Write the names instead, or say what each number means under label_aliases in a task file."
        )
    fix = "Correct it, or add it to labels or label_aliases in a task file."
    if not grid.has_header:
        fix += f" Is this a header, or the label elsewhere? {naming_advice()}."
    return InputError(
        f"{grid.at(place)}: {shorten(text)} is no label of task {task.name} ({', '.join(task.labels)}). {fix}"
    )
