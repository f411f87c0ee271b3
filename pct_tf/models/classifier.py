"""What the training loop, the predictor and the exports need from a family of models."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pct_tf.answering.search import Searcher
from pct_tf.devices.layout import Layout
from pct_tf.models.batching import Batch, BatchPlan

if TYPE_CHECKING:
    import tensorflow as tf

    from pct_tf.models.pair_model import PairModel


# `Predictor.compute`
Compute = Callable[[str, pd.DataFrame], np.ndarray]
# From the name of a model's function and one batch to that function's result.
RunBatch = Callable[[str, Batch], np.ndarray]


class HeldOut(NamedTuple):
    """Labelled pairs, each with the logits of a model that had not learned from it."""

    pairs: pd.DataFrame
    logits: np.ndarray
    # For cross-validation, each pair's fold.
    folds: np.ndarray | None = None


class Classifier(Protocol):
    """A Keras model together with the code that turns a pair table into its inputs."""

    # True if the model is a user's subclass that changes prediction, so that the run cannot be opened without it.
    needs_class: bool
    label_count: int
    # For each pair of the latest table given to `prediction_batches`, whether it was too long to be read whole.
    was_cut: np.ndarray

    @property
    def model(self) -> "PairModel": ...

    def training_dataset(
        self, pairs: pd.DataFrame, plan: BatchPlan, layout: Layout, first_step: int
    ) -> "tf.data.Dataset":
        """A batch of `layout.parts` parts for each of `plan.batches(first_step)`, holding only numbers."""

    def prediction_batches(self, pairs: pd.DataFrame, layout: Layout) -> Iterator[tuple[np.ndarray, Batch]]:
        """Batches of `layout.replicas` parts, each with its pairs' row numbers: [parts, places], padded with FILLER."""

    def searcher(self, run: RunBatch, layout: Layout) -> Searcher | None:
        """Make what searches long premises, if this classifier does."""

    def pair_bytes(self, pairs: pd.DataFrame) -> float:
        """Estimate what the forward pass of one of these training pairs keeps for the backward one."""

    def choose_order(self, pairs: pd.DataFrame, compute: Compute) -> None:
        """Learn from the training pairs whether the order of their two texts counts."""

    def prefit(self, pairs: pd.DataFrame, compute: Compute, earlier_pairs: int) -> HeldOut | None:
        """Fit what needs no optimizer before the first step, and give any cross-validated answers that this made.

        The model has already learned from `earlier_pairs` others.
        """

    def refit(self, pairs: pd.DataFrame, compute: Compute) -> None:
        """Fit the model's `fitted_variables` on the training pairs, after an epoch."""

    def announce(self) -> None:
        """Give the notices that have gathered since the last call, such as how many pairs were cut."""

    def save(self, folder: Path) -> None:
        """Write into an existing, empty folder all that `prepare_classifier` needs to make this classifier again."""

    def text_module(self) -> "tf.Module":
        """For the SavedModel: a module that tracks all it uses, and is called inside a tf.function.

        module(premise, hypothesis, language, premise_language) takes string vectors of one length, perhaps 0. Language
        codes come normalised, and may be unknown. It gives float32 label logits [pairs, labels], whether each pair was
        cut, and the passages [n, 3]: a pair's number, a start and an end.
        """
