"""Templates as rectangular tables, so that one graph can fill a different template for each pair. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError, option
from pct_tf.tasks import Placeholder, Template

FIXED, TEXT, PREMISE, HYPOTHESIS = range(4)


@dataclass(frozen=True)
class Segment:
    kind: int
    text: str = ""
    # The ids of special tokens, or of prompt words when they are tokenized apart from the sentences.
    ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class SegmentTables:
    """Each table but `ids` is [templates, segments], padded with empty segments."""

    kinds: np.ndarray
    texts: np.ndarray
    # The first segment of the stretch of text that each segment belongs to.
    runs: np.ndarray
    # Each segment's own ids are `ids[start : start + length]`.
    starts: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray


def template_segments(tokenizer: Tokenizer, template: Template) -> list[Segment]:
    segments = [Segment(FIXED, ids=(tokenizer.special.start,))]
    soft_tokens = 0
    for item in template.items:
        if isinstance(item, str):
            starts_word = segments[-1].kind == FIXED or item[0].isspace()
            segments.append(Segment(TEXT, item, tuple(tokenizer.encode(item, starts_word))))
        elif item is Placeholder.SOFT:
            soft_tokens += 1
            segments.append(Segment(FIXED, ids=(-soft_tokens,)))
        elif item in (Placeholder.MASK, Placeholder.SEPARATOR):
            segments.append(
                Segment(FIXED, ids=(tokenizer.mask,) if item is Placeholder.MASK else tokenizer.special.separator)
            )
        else:
            segments.append(Segment(PREMISE if item is Placeholder.PREMISE else HYPOTHESIS))
    return [*segments, Segment(FIXED, ids=(tokenizer.special.end,))]


def checked_segments(tokenizer: Tokenizer, language: str, template: Template, max_length: int) -> list[Segment]:
    segments = template_segments(tokenizer, template)
    length = sum(len(segment.ids) for segment in segments)
    if length + 2 > max_length:
        raise InputError(
            f"the template for {language} takes {length} tokens, which leaves no room for the pair in the maximum "
            f"length of {max_length}. Shorten it, or raise {option('max_length')}."
        )
    return segments


def segment_tables(tokenizer: Tokenizer, templates: Mapping[str, Template], max_length: int) -> SegmentTables:
    rows = [checked_segments(tokenizer, language, template, max_length) for language, template in templates.items()]
    width = max(map(len, rows))
    rows = [row + [Segment(FIXED)] * (width - len(row)) for row in rows]
    kinds = np.array([[segment.kind for segment in row] for row in rows], np.int32)
    lengths = np.array([[len(segment.ids) for segment in row] for row in rows], np.int32)
    starts = (np.cumsum(lengths).reshape(lengths.shape) - lengths) * (lengths > 0)
    after_fixed = np.where(kinds == FIXED, np.arange(width) + 1, 0)
    return SegmentTables(
        kinds=kinds,
        texts=np.array([[segment.text.encode() for segment in row] for row in rows], object),
        runs=np.where(kinds == FIXED, np.arange(width), np.maximum.accumulate(after_fixed, 1)).astype(np.int32),
        starts=starts.astype(np.int32),
        lengths=lengths,
        ids=np.array([token for row in rows for segment in row for token in segment.ids], np.int32),
    )
