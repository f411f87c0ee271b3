"""The tf.data pipeline of paired questions, and the batches for prediction."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.cloze.packing import USUAL_WIDTH, lay_out, pack, row_width
from pct_tf.cloze.questions import QuestionBuilder, Questions
from pct_tf.cloze.sampling import draw_other_templates
from pct_tf.devices.layout import Layout
from pct_tf.models.batch_dataset import batch_dataset
from pct_tf.models.batching import FILLER, Batch, BatchPlan, deal, targets

# Prediction packs this many questions at a time, and runs about this many tokens at a time on each device.
_PACKING_WINDOW = 512
_TOKENS, _FIXED_TOKENS = 2048, 8192
_FIXED_QUESTIONS_PER_ROW = 4


class PairedQuestions:
    """Each training pair's original question and, given `template_odds` to draw its template by, its augmented one."""

    def __init__(
        self,
        builder: QuestionBuilder,
        pairs: pd.DataFrame,
        templates: np.ndarray,
        plan: BatchPlan,
        layout: Layout,
        template_odds: np.ndarray | None,
        fresh_templates: bool = False,
    ) -> None:
        self._builder, self._pairs, self._templates = builder, pairs, templates
        self._plan, self._layout = plan, layout
        self._template_odds, self._fresh_templates = template_odds, fresh_templates
        self._labels = pairs["label"].to_numpy()
        self.original = self._build(templates)
        self._augmented: dict[int, Questions] = {}
        self._fixed_rows = self._most_rows() if layout.fixed_shapes else None

    def views(self, epoch: int) -> list[Questions]:
        if self._template_odds is None:
            return [self.original]
        draw = epoch if self._fresh_templates else 0
        if draw not in self._augmented:
            generator = np.random.default_rng([self._plan.seed, 2, draw])
            self._augmented = {draw: self._build(draw_other_templates(self._templates, self._template_odds, generator))}
        return [self.original, self._augmented[draw]]

    def dataset(self, first_step: int = 0) -> tf.data.Dataset:
        """Every step from `first_step` to the end of the plan."""
        return self._dataset(lambda: self._plan.batches(first_step), self._plan.steps - first_step)

    def epoch_dataset(self) -> tf.data.Dataset:
        """One epoch, and the next one each time it is iterated, as Keras's `fit` does."""
        epochs = itertools.count()

        def next_epoch() -> Iterator[tuple[int, np.ndarray]]:
            epoch = next(epochs)
            return ((epoch, rows) for rows in self._plan.epoch(epoch))

        return self._dataset(next_epoch, self._plan.steps_per_epoch)

    def _dataset(self, steps: Callable[[], Iterator[tuple[int, np.ndarray]]], count: int) -> tf.data.Dataset:
        return batch_dataset(lambda: itertools.starmap(self.batch, steps()), self.spec, count)

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        parts, fixed = self._layout.parts, self._layout.fixed_shapes
        places = self._places(self._plan.batch_size) if fixed else None
        return {
            "input_ids": tf.TensorSpec(
                [parts, self._fixed_rows, self._builder.max_length if fixed else None], tf.int32
            ),
            "slots": tf.TensorSpec([parts, 1 if self._template_odds is None else 2, places], tf.int32),
            "labels": tf.TensorSpec([parts, places], tf.int32),
            "weights": tf.TensorSpec([parts, places], tf.float32),
        }

    def batch(self, epoch: int, rows: np.ndarray) -> Batch:
        views = self.views(epoch)
        dealt, packings, width = self._arrange(views, rows)
        shape = (self._fixed_rows or max(map(len, packings)), width)
        parts = [_part(views, members, packing, shape) for members, packing in zip(dealt, packings, strict=True)]
        return {**_stacked(parts), **targets(dealt, self._labels, self._plan.balanced)}

    def _build(self, templates: np.ndarray) -> Questions:
        return self._builder.build_all(self._pairs["premise"].array, self._pairs["hypothesis"].array, templates)

    def _places(self, pairs: int) -> int:
        return math.ceil(pairs / self._layout.parts)

    def _arrange(self, views: list[Questions], rows: np.ndarray) -> tuple[np.ndarray, list[list[list[int]]], int]:
        """The pairs of each part, each part's rows of question numbers, and the rows' width."""
        fixed = self._layout.fixed_shapes
        lengths = np.stack([view.lengths[rows] for view in views])
        places = self._places(self._plan.batch_size if fixed else len(rows))
        dealt = deal(rows, lengths.sum(0), self._layout.parts, places)
        width = self._builder.max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()) // len(dealt))
        packings = []
        for members in dealt:
            real = np.flatnonzero(np.tile(members != FILLER, len(views)))
            sizes = np.concatenate([view.lengths[members] for view in views])[real]
            packings.append([real[row].tolist() for row in pack(sizes.tolist(), width)])
        return dealt, packings, width

    def _most_rows(self) -> int:
        """Found by packing every batch that the run will see, so that no pair can ever be left over."""
        epochs = self._plan.epochs if self._plan.recut or self._fresh_templates else 1
        return max(
            len(packing)
            for epoch in range(epochs)
            for rows in self._plan.epoch(epoch)
            for packing in self._arrange(self.views(epoch), rows)[1]
        )


def prediction_batches(questions: Questions, layout: Layout, max_length: int) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches with a part for each replica, each with its questions' numbers: [parts, places], padded with FILLER."""
    # Attention costs the square of the width, so a few long questions must not widen the rows of all.
    is_long = (questions.lengths > USUAL_WIDTH) & (not layout.fixed_shapes)
    for numbers in (np.flatnonzero(~is_long), np.flatnonzero(is_long)):
        if len(numbers):
            yield from _batches_of_one_width(questions, numbers, layout, max_length)


def _batches_of_one_width(
    questions: Questions, wanted: np.ndarray, layout: Layout, max_length: int
) -> Iterator[tuple[np.ndarray, Batch]]:
    fixed, lengths = layout.fixed_shapes, questions.lengths[wanted]
    width = max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()))
    height = max((_FIXED_TOKENS if fixed else _TOKENS) // width, 1)
    most = max(height * _FIXED_QUESTIONS_PER_ROW, width)

    groups: list[list[list[int]]] = [[]]
    for start in range(0, len(lengths), _PACKING_WINDOW):
        for row in pack(lengths[start : start + _PACKING_WINDOW].tolist(), width):
            if len(groups[-1]) == height or sum(map(len, groups[-1])) + len(row) > most:
                groups.append([])
            groups[-1].append([int(wanted[start + item]) for item in row])

    for first in range(0, len(groups), layout.replicas):
        chosen = groups[first : first + layout.replicas]
        chosen += [[]] * (layout.replicas - len(chosen))
        shape = (height if fixed else max(map(len, chosen)), width)
        members = np.full((layout.replicas, most if fixed else max(sum(map(len, rows)) for rows in chosen)), FILLER)
        parts = []
        for numbers, rows in zip(members, chosen, strict=True):
            items = [item for row in rows for item in row]
            numbers[: len(items)] = items
            place = {item: index for index, item in enumerate(items)}
            parts.append(_part([questions], numbers, [[place[item] for item in row] for row in rows], shape))
        yield members, _stacked(parts)


def _part(views: list[Questions], members: np.ndarray, rows: list[list[int]], shape: tuple[int, int]) -> Batch:
    """`rows` holds question numbers, view * places + place. A filler's slot is 0, and its weight will be 0."""
    ids, starts = lay_out([view[member] for view in views for member in members], rows, shape, views[0].pad)
    slots = starts.reshape(len(views), -1) + np.stack([view.slots[members] for view in views])
    return {"input_ids": ids, "slots": np.where(members == FILLER, 0, slots).astype(np.int32)}


def _stacked(parts: list[Batch]) -> Batch:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}
