"""The tf.data pipeline of paired questions, and the batches for prediction."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.answering.graph_questions import QuestionBuilder, Questions
from pct_tf.answering.packing import USUAL_WIDTH, lay_out, pack, row_width
from pct_tf.cloze.sampling import default_views, draw_other_templates, own_templates
from pct_tf.cloze.setup import ClozeSetup
from pct_tf.devices.layout import Layout
from pct_tf.errors import InputError
from pct_tf.models.batch_dataset import batch_dataset, targets_spec
from pct_tf.models.batching import FILLER, Batch, BatchPlan, deal, targets
from pct_tf.progress import notice

# Prediction packs this many questions at a time, and runs about this many tokens at a time on each device.
_PACKING_WINDOW = 512
_TOKENS, _FIXED_TOKENS = 2048, 8192
_FIXED_QUESTIONS_PER_ROW = 4


# `PCTModel.views`
Views = Callable[[pd.DataFrame, Callable[[], np.ndarray], np.random.Generator], list[pd.DataFrame]]


def question_builder(setup: ClozeSetup) -> QuestionBuilder:
    return QuestionBuilder(setup.asking, setup.pretrained.tokenizer.graph_encoder())


def build_questions(setup: ClozeSetup, builder: QuestionBuilder, pairs: pd.DataFrame) -> Questions:
    """Build each pair's question in the template of its `language`."""
    templates = own_templates(pairs["language"], builder.languages, setup.task.source_language)
    return builder.build_all(pairs["premise"].array, pairs["hypothesis"].array, templates)


class PairedQuestions:
    """Each training pair's questions: by default the original one and, for PCT, the augmented one."""

    def __init__(
        self,
        setup: ClozeSetup,
        builder: QuestionBuilder,
        pairs: pd.DataFrame,
        plan: BatchPlan,
        layout: Layout,
        views: Views | None = None,
    ) -> None:
        self._setup, self._builder, self._pairs = setup, builder, setup.as_asked(pairs)
        self._plan, self._layout = plan, layout
        self._make_views = views or functools.partial(default_views, augmented=setup.template_weights is not None)
        self._labels = pairs["label"].to_numpy()
        self.original = build_questions(setup, builder, self._pairs)
        if cut := int(self.original.was_cut.sum()):
            limit = builder.max_length
            notice(f"training pairs cut to fit {limit} tokens, with the prompt whole: {cut:,} of {len(pairs):,}.")
        self._views: dict[int, list[Questions]] = {}
        self.view_count = len(self.views(0))
        self._fixed_rows = max(self._most_rows(), layout.least_rows) if layout.fixed_shapes else None

    def views(self, epoch: int) -> list[Questions]:
        draw = epoch if self._setup.settings.fresh_templates else 0
        if draw not in self._views:
            random = np.random.default_rng([self._plan.seed, 2, draw])
            tables = self._make_views(self._pairs.copy(), functools.partial(self._other_language, random), random)
            self._views = {draw: [self._build(table) for table in tables]}
        return self._views[draw]

    def _other_language(self, random: np.random.Generator) -> np.ndarray:
        if (weights := self._setup.template_weights) is None:
            raise InputError("there is no other language to ask in: this run has one template.")
        return np.array(self._builder.languages, object)[draw_other_templates(self.original.templates, weights, random)]

    def _build(self, view: pd.DataFrame) -> Questions:
        if not isinstance(view, pd.DataFrame) or not view.index.equals(self._pairs.index):
            raise InputError("`views` must return a list of tables, each with the rows of `pairs` in their order.")
        return self.original if view.equals(self._pairs) else build_questions(self._setup, self._builder, view)

    def dataset(self, first_step: int = 0) -> tf.data.Dataset:
        """Every step from `first_step` to the end of the plan."""
        plan = self._plan
        return batch_dataset(
            lambda: itertools.starmap(self.batch, plan.batches(first_step)), self.spec, plan.steps - first_step
        )

    def epoch_dataset(self) -> tf.data.Dataset:
        """One epoch, and the next one each time it is iterated, as Keras's `fit` does."""
        epochs = itertools.count()

        def next_epoch() -> Iterator[Batch]:
            epoch = next(epochs)
            return (self.batch(epoch, rows) for rows in self._plan.epoch(epoch))

        return batch_dataset(next_epoch, self.spec, self._plan.steps_per_epoch)

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        fixed = self._layout.fixed_shapes
        shape = (self._fixed_rows, self._builder.max_length if fixed else None)
        places = self._places(self._plan.batch_size) if fixed else None
        return _batch_spec(self._layout.parts, shape, self.view_count, places, labelled=True)

    def batch(self, epoch: int, rows: np.ndarray) -> Batch:
        views = self.views(epoch)
        dealt, packings, width = self._arrange(views, rows)
        shape = (self._fixed_rows or max(map(len, packings)), width)
        parts = [_part(views, members, packing, shape) for members, packing in zip(dealt, packings, strict=True)]
        return {**_stacked(parts), "order": dealt.astype(np.int32), **targets(dealt, self._labels, self._plan.balanced)}

    def _places(self, pairs: int) -> int:
        return math.ceil(pairs / self._layout.parts)

    def _arrange(self, views: list[Questions], rows: np.ndarray) -> tuple[np.ndarray, list[list[list[int]]], int]:
        """The pairs of each part, each part's rows of question numbers, and the rows' width."""
        fixed = self._layout.fixed_shapes
        lengths = np.stack([view.lengths[rows] for view in views])
        places = self._places(self._plan.batch_size if fixed else len(rows))
        dealt = deal(rows, lengths.sum(0), self._layout.parts, places)
        width = self._builder.max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()) // len(dealt))
        return dealt, [_packing(views, members, width) for members in dealt], width

    def _most_rows(self) -> int:
        """Found by packing every batch that the run will see, so that no pair can ever be left over."""
        epochs = self._plan.epochs if self._plan.recut or self._setup.settings.fresh_templates else 1
        return max(
            len(packing)
            for epoch in range(epochs)
            for rows in self._plan.epoch(epoch)
            for packing in self._arrange(self.views(epoch), rows)[1]
        )


def ordered_dataset(
    questions: Questions, labels: np.ndarray | None, batch_size: int, layout: Layout, max_length: int
) -> tf.data.Dataset:
    """Batches of consecutive pairs, each asked once, for Keras's `predict` and `evaluate`."""
    fixed, count = layout.fixed_shapes, len(questions.lengths)
    arranged = []
    for start in range(0, count, batch_size):
        rows = np.arange(start, min(start + batch_size, count))
        places, lengths = math.ceil((batch_size if fixed else len(rows)) / layout.parts), questions.lengths[rows]
        dealt = np.pad(rows, (0, layout.parts * places - len(rows)), constant_values=FILLER).reshape(-1, places)
        width = max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()) // layout.parts)
        arranged.append((dealt, [_packing([questions], members, width) for members in dealt], width))
    height = max(len(packing) for _, packings, _ in arranged for packing in packings) if fixed else None

    def batch(dealt: np.ndarray, packings: list[list[list[int]]], width: int) -> Batch:
        shape = (height or max(map(len, packings)), width)
        parts = [_part([questions], members, packing, shape) for members, packing in zip(dealt, packings, strict=True)]
        # One sort key for all pairs keeps them in the order of arrival, also when datasets are joined or cut.
        order = np.where(dealt == FILLER, FILLER, 0).astype(np.int32)
        return {**_stacked(parts), "order": order, **({} if labels is None else targets(dealt, labels))}

    shape = (height, max_length if fixed else None)
    spec = _batch_spec(layout.parts, shape, 1, places if fixed else None, labelled=labels is not None)
    return batch_dataset(lambda: itertools.starmap(batch, arranged), spec, len(arranged))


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


def _batch_spec(
    parts: int, shape: tuple[int | None, int | None], views: int, places: int | None, labelled: bool
) -> dict[str, tf.TensorSpec]:
    by_view, by_pair = tf.TensorSpec([parts, views, places], tf.int32), tf.TensorSpec([parts, places], tf.int32)
    spec = {"input_ids": tf.TensorSpec([parts, *shape], tf.int32), "slots": by_view, "templates": by_view}
    return {**spec, "order": by_pair, **(targets_spec(parts, places) if labelled else {})}


def _packing(views: list[Questions], members: np.ndarray, width: int) -> list[list[int]]:
    """Pack the questions of a part's pairs into rows of question numbers."""
    real = np.flatnonzero(np.tile(members != FILLER, len(views)))
    sizes = np.concatenate([view.lengths[members] for view in views])[real]
    return [real[row].tolist() for row in pack(sizes.tolist(), width)]


def _part(views: list[Questions], members: np.ndarray, rows: list[list[int]], shape: tuple[int, int]) -> Batch:
    """`rows` holds question numbers, view * places + place. A filler's slot is 0, and its weight will be 0."""
    ids, starts = lay_out([view[member] for view in views for member in members], rows, shape, views[0].pad)
    slots = starts.reshape(len(views), -1) + np.stack([view.slots[members] for view in views])
    templates = np.stack([view.templates[members] for view in views]).astype(np.int32)
    return {"input_ids": ids, "slots": np.where(members == FILLER, 0, slots).astype(np.int32), "templates": templates}


def _stacked(parts: list[Batch]) -> Batch:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}
