"""Templates as rectangular tables, so that one graph can fill a different template for each pair. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pct_tf.cloze.tokenizer import END, START, Tokenizer
from pct_tf.errors import InputError
from pct_tf.tasks import Slot, Template

FIXED, TEXT, PREMISE, HYPOTHESIS = range(4)


@dataclass(frozen=True)
class Part:
    kind: int
    text: str = ""
    # The ids of special tokens, or of prompt words when they are tokenized apart from the sentences.
    ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class PartTables:
    """Each table but `ids` is [templates, parts], padded with empty parts."""

    kinds: np.ndarray
    texts: np.ndarray
    # The first part of the stretch of text that each part belongs to.
    runs: np.ndarray
    # Each part's own ids are `ids[start : start + length]`.
    starts: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray


def template_parts(tokenizer: Tokenizer, template: Template) -> list[Part]:
    parts = [Part(FIXED, ids=(START,))]
    soft_tokens = 0
    for part in template.parts:
        if isinstance(part, str):
            starts_word = parts[-1].kind == FIXED or part[0].isspace()
            parts.append(Part(TEXT, part, tuple(tokenizer.encode(part, starts_word))))
        elif part is Slot.SOFT:
            soft_tokens += 1
            parts.append(Part(FIXED, ids=(-soft_tokens,)))
        elif part in (Slot.MASK, Slot.SEPARATOR):
            parts.append(Part(FIXED, ids=(tokenizer.mask,) if part is Slot.MASK else (END, END)))
        else:
            parts.append(Part(PREMISE if part is Slot.PREMISE else HYPOTHESIS))
    return [*parts, Part(FIXED, ids=(END,))]


def checked_parts(tokenizer: Tokenizer, language: str, template: Template, max_length: int) -> list[Part]:
    parts = template_parts(tokenizer, template)
    length = sum(len(part.ids) for part in parts)
    if length + 2 > max_length:
        raise InputError(
            f"the template for {language} takes {length} tokens, which leaves no room for the pair in the maximum "
            f"length of {max_length}. Shorten it, or raise --max-length."
        )
    return parts


def part_tables(tokenizer: Tokenizer, templates: Mapping[str, Template], max_length: int) -> PartTables:
    rows = [checked_parts(tokenizer, language, template, max_length) for language, template in templates.items()]
    width = max(map(len, rows))
    rows = [row + [Part(FIXED)] * (width - len(row)) for row in rows]
    kinds = np.array([[part.kind for part in row] for row in rows], np.int32)
    lengths = np.array([[len(part.ids) for part in row] for row in rows], np.int32)
    starts = (np.cumsum(lengths).reshape(lengths.shape) - lengths) * (lengths > 0)
    after_fixed = np.where(kinds == FIXED, np.arange(width) + 1, 0)
    return PartTables(
        kinds=kinds,
        texts=np.array([[part.text.encode() for part in row] for row in rows], object),
        runs=np.where(kinds == FIXED, np.arange(width), np.maximum.accumulate(after_fixed, 1)).astype(np.int32),
        starts=starts.astype(np.int32),
        lengths=lengths,
        ids=np.array([token for row in rows for part in row for token in part.ids], np.int32),
    )
