"""The tf.data pipeline of paired questions: each pair in its own template and in another language's (Algorithm 1)."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.backbone.packed_batches import batch_spec, micro_batch, pack_questions, stacked
from pct_tf.backbone.packing import row_width
from pct_tf.errors import InputError
from pct_tf.pct.questions import TransformerSetup, default_views, draw_other_templates, own_templates
from pct_tf.progress import notice
from pct_tf.tasks.graph_preprocessor import QuestionBuilder, Questions
from pct_tf.training.batching import Batch, BatchPlan, Layout, deal, targets
from pct_tf.training.datasets import batch_dataset

# `PCTModel.views`
Views = Callable[[pd.DataFrame, Callable[[], np.ndarray], np.random.Generator], list[pd.DataFrame]]


def question_builder(setup: TransformerSetup) -> QuestionBuilder:
    return QuestionBuilder(setup.preprocessor, setup.pretrained.tokenizer.graph_encoder())


def build_questions(setup: TransformerSetup, builder: QuestionBuilder, pairs: pd.DataFrame) -> Questions:
    """Build each pair's question in the template of its `language`."""
    templates = own_templates(pairs["language"], builder.languages, setup.task.source_language)
    return builder.build_all(pairs["premise"].array, pairs["hypothesis"].array, templates)


class PairedQuestions:
    """Each training pair's questions: by default the original one and, for PCT, the augmented one."""

    def __init__(
        self,
        setup: TransformerSetup,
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
        return batch_spec(self._layout.micro_batches, shape, self.view_count, places, labelled=True)

    def batch(self, epoch: int, rows: np.ndarray) -> Batch:
        views = self.views(epoch)
        dealt, packings, width = self._arrange(views, rows)
        shape = (self._fixed_rows or max(map(len, packings)), width)
        micro_batches = [
            micro_batch(views, members, packing, shape) for members, packing in zip(dealt, packings, strict=True)
        ]
        return {
            **stacked(micro_batches),
            "order": dealt.astype(np.int32),
            **targets(dealt, self._labels, self._plan.balanced),
        }

    def _places(self, pairs: int) -> int:
        return math.ceil(pairs / self._layout.micro_batches)

    def _arrange(self, views: list[Questions], rows: np.ndarray) -> tuple[np.ndarray, list[list[list[int]]], int]:
        """Give each micro-batch's pairs and its rows of question numbers, and the width of the rows."""
        fixed = self._layout.fixed_shapes
        lengths = np.stack([view.lengths[rows] for view in views])
        places = self._places(self._plan.batch_size if fixed else len(rows))
        dealt = deal(rows, lengths.sum(0), self._layout.micro_batches, places)
        width = self._builder.max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()) // len(dealt))
        return dealt, [pack_questions(views, members, width) for members in dealt], width

    def _most_rows(self) -> int:
        """Pack every batch that the run will see, and count the rows of the fullest, so that no pair is left over."""
        epochs = self._plan.epochs if self._plan.recut or self._setup.settings.fresh_templates else 1
        return max(
            len(packing)
            for epoch in range(epochs)
            for rows in self._plan.epoch(epoch)
            for packing in self._arrange(self.views(epoch), rows)[1]
        )
