"""Labels as people write them, matched to a task's."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pct_tf.data.column_names import naming_advice, plain_name
from pct_tf.data.grid import Grid, shorten
from pct_tf.data.options import ReadOptions
from pct_tf.data.table import NO_LABEL
from pct_tf.errors import InputError, option, unknown
from pct_tf.tasks.task import SUPPORT, Task

# SNLI and MultiNLI mark a pair on which the annotators did not agree with "-", and their hub copies with -1.
_NONE = ("", "-", "-1")
# No data set leaves so many of its pairs without a label.
_SHARE_OF_A_CLASS = 0.1
_SUPPORTED_OR_NOT = (
    f"{' '.join(SUPPORT)} faithful grounded factual attributable",
    "unsupported notsupported partiallysupported inconsistent unfaithful ungrounded notgrounded hallucinated "
    "hallucination notentailment nonentailment notentailed notattributable",
)


def tidy_label(text: str) -> str:
    """Remove stray spaces from a label, and write 1.0 or 1e+00 as 1."""
    text = " ".join(text.split())
    whole = re.fullmatch(r"(-?\d+)([.,]0+)?([eE]\+?0+)?", text)
    return whole[1] if whole else text


def label_index(text: str, task: Task) -> int | None:
    """The position in the task of the label that `text` names, in any letter case or by an alias."""
    names = {**task.label_aliases, **{label: label for label in task.labels}}
    for spelling in (str.casefold, _label_key):
        found = {label for name, label in names.items() if spelling(tidy_label(name)) == spelling(tidy_label(text))}
        if len(found) == 1:
            return task.labels.index(found.pop())
    return None


def merge_labels(task: Task, options: ReadOptions) -> tuple[Task, list[int]]:
    """The task with one label for each set that the label map joins, and the new position of each old label."""
    names = list(task.labels)
    sets = {key: _positions(targets, task) for key, targets in (options.label_map or {}).items()}
    for key, own in reversed(sets.items()):
        if any(own != other and own & other for other in sets.values()):
            raise InputError(f"{option('label_map')}: {key!r} and another entry share only some of their labels.")
        for index in own if len(own) > 1 else ():
            taken = _is_number(key) or label_index(key, task) not in (None, *own)
            names[index] = "+".join(task.labels[each] for each in sorted(own)) if taken else key
    labels = tuple(dict.fromkeys(names))
    if len(labels) < 2:
        raise InputError(f"{option('label_map')} joins all of the task's labels, which leaves nothing to tell apart.")
    positions = [labels.index(name) for name in names]
    if labels == task.labels:
        return task, positions
    old = {**task.label_aliases, **{label: label for label in task.labels}}
    aliases = {alias: names[task.labels.index(label)] for alias, label in old.items()}
    return replace(task, labels=labels, label_aliases=aliases), positions


def with_support_map(written: Iterable[str], column: str, task: Task, options: ReadOptions) -> ReadOptions:
    """Add a label map for a file that only says whether each claim is supported, if the task has more labels."""
    own = [label for label in task.labels if label.casefold() in SUPPORT]
    keys = {text: _label_key(text) for text in written if tidy_label(text) not in _NONE}
    if options.label_map or options.label_order or not own or all(label_index(text, task) is not None for text in keys):
        return options
    name = plain_name(column)
    plain = ("1 true yes", "0 false no") if name.endswith("supported") and "un" not in name else ("", "")
    plain = ("true yes", "false no") if name.endswith("label") else plain
    sides = [{*words.split(), *more.split()} for words, more in zip(_SUPPORTED_OR_NOT, plain, strict=True)]
    if not set(keys.values()) <= sides[0] | sides[1]:
        return options
    meanings = (own[:1], [label for label in task.labels if label != own[0]])
    return replace(options, label_map={key: meanings[key in sides[1]] for key in keys.values()})


def refuse_two_numbers(names: Sequence[str], task: Task, options: ReadOptions, grid: Grid) -> None:
    """Sets of claims use 1 for supported or for hallucinated, and a checker's own 1 is neither."""
    own = [label for label in task.labels if label.casefold() in SUPPORT]
    if (
        own
        and len(task.labels) > 2
        and not options.label_order
        and set(map(tidy_label, names)) - set(_NONE) == {"0", "1"}
    ):
        others = [label for label in task.labels if label != own[0]]
        example = option("label_map", {1: own[0], 0: others}, flag=f"--label-map 1={own[0]},0={'+'.join(others)}")
        raise InputError(f"{grid.name}: the labels are 0 and 1, and either may mean supported. Say which: {example}.")


def _positions(names: Sequence[str], task: Task) -> set[int]:
    found = {name: label_index(name, task) for name in names}
    for name, index in found.items():
        if index is None:
            raise unknown(f"label in {option('label_map')}:", name, task.labels)
    return {index for index in found.values() if index is not None}


def names_beside(
    beside: Mapping[tuple[str, str], int], task: Task | None, options: ReadOptions, grid: Grid
) -> dict[str, str]:
    """Name each label number from a column of names, unless the task knows none of those names."""
    entries = [(tidy_label(text), tidy_label(name), place) for (text, name), place in beside.items()]
    entries = [entry for entry in entries if entry[0].isdecimal() and entry[1] and not _is_number(entry[1])]
    mapped = {_label_key(key) for key in options.label_map or ()}
    known = (not task or label_index(name, task) is not None or _label_key(name) in mapped for _, name, _ in entries)
    if options.label_order or not any(known):
        return {}
    names: dict[str, str] = {}
    for number, name, place in entries:
        if _label_key(names.setdefault(number, name)) != _label_key(name):
            raise InputError(
                f"{grid.at(place)}: the label {number} is named {name!r} here, and {names[number]!r} earlier. "
                f"If the names are right, choose their column with {option('label_column')}."
            )
    return names


def label_names(
    written: Sequence[str], class_names: Mapping[str, str], task: Task | None, options: ReadOptions
) -> list[str]:
    """Replace each written label by what the label map says, or else by the source's name for that number."""
    if options.label_order:
        class_names = {} if task else {str(number): name for number, name in enumerate(options.label_order)}
    meanings = {}
    for key, targets in (options.label_map or {}).items():
        if len(_positions(targets, task) if task else targets) > 1:
            raise InputError(f"{option('label_map')}: {key!r} stands for several labels, which cannot be trained on.")
        meanings[_label_key(key)] = targets[0]
    names = [class_names.get(tidy_label(text), text) for text in written]
    return [
        meanings.get(_label_key(text), meanings.get(_label_key(name), name))
        for text, name in zip(written, names, strict=True)
    ]


def _label_key(text: str) -> str:
    return re.sub(r"(?<=\w)(?!(?<=\d).\d)[ _-](?=\w)", "", unicodedata.normalize("NFKC", tidy_label(text)).casefold())


def no_label_marks(names: Sequence[str], counts: Sequence[int], task: Task | None) -> tuple[str, ...]:
    """List the spellings that mean no label. -1 is among them, unless the labels are a scale around 0."""
    rows: Counter[str] = Counter()
    for name, count in zip(names, counts, strict=True):
        rows[tidy_label(name)] += count
    others = set(rows) - set(_NONE)
    is_common = rows["-1"] >= _SHARE_OF_A_CLASS * rows.total() and (task is None or len(task.labels) == 3)
    return _NONE[:2] if others == {"1"} or "-2" in others or (others == {"0", "1"} and is_common) else _NONE


def distinct_labels(written: Sequence[str], names: Sequence[str], none: Sequence[str]) -> tuple[list[str], list[int]]:
    """List the distinct labels of a file that has no task, and each name's position. Numbers give the order."""
    entries = [(tidy_label(text), tidy_label(name)) for text, name in zip(written, names, strict=True)]
    labelled = [entry for entry in entries if entry[1] not in none]
    if all(_is_number(text) for text, _ in labelled):
        labelled.sort(key=lambda entry: int(entry[0]))
    first: dict[str, str] = {}
    for _, name in labelled:
        first.setdefault(_label_key(name), unicodedata.normalize("NFC", name))
    positions = {key: position for position, key in enumerate(first)}
    return list(first.values()), [positions.get(_label_key(name), NO_LABEL) for _, name in entries]


def match_labels(
    written: Iterable[tuple[str, int]], task: Task, order: Sequence[str] | None, grid: Grid, none: Sequence[str]
) -> tuple[list[int], str | None]:
    """Match each (label, first row) to an index of the task's labels. Also return a notice if they are numbers."""
    numbered = _numbering(order, task)
    indices, numbers, names = [], [], []
    for value, place in written:
        text = tidy_label(value)
        index = None if order and _is_number(text) else label_index(text, task)
        if index is not None:
            names.append((text, place))
        elif text in none:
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


def _map_advice(text: str) -> str:
    text = text if len(text) <= 20 else "NAME"
    example = option("label_map", {text: "LABEL"}, flag=f"--label-map {shlex.quote(f'{text}=LABEL')}")
    several = option("label_map", {text: ["A", "B"]}, flag=f"{text}=A+B")
    return f"say what each such label means, as in {example} (to evaluate, also {several})"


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
            f"Write the names, or {_map_advice(text)}."
        )
    fix = f"Correct it, or {_map_advice(text)}."
    if not grid.has_header:
        fix += f" Is this a header, or the label elsewhere? {naming_advice()}."
    return InputError(
        f"{grid.at(place)}: {shorten(text)} is no label of task {task.name} ({', '.join(task.labels)}). {fix}"
    )
