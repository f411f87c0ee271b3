"""What the training loop and the predictor need from a family of models. No TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pct_tf.training.batching import Batch, BatchPlan, Layout

if TYPE_CHECKING:
    import tensorflow as tf

    from pct_tf.training.pair_model import PairModel

# Something to compute for each pair, as a function of a Keras model, a micro-batch and its dropout.
Output = Callable[[Any, Any, Any], "tf.Tensor"]
# Batches for prediction, each with its pairs' row numbers as [micro-batches, places], padded with PADDING_PAIR.
NumberedBatches = Iterator[tuple[np.ndarray, Batch]]


def label_logits(model: Any, part: Any, dropout: Any) -> "tf.Tensor":
    """The usual `Output`."""
    return model.label_logits(part, dropout)


class Computed(NamedTuple):
    """A model's output for some pairs, and how each pair was read."""

    values: np.ndarray
    # Whether the pair was too long to be read whole.
    was_cut: np.ndarray
    # For a premise that was searched, the [start, end] of each passage that the model read.
    passages: list[list[list[int]]]
    # If any pair was judged by sentence, each pair's: their `span`, `logits` and `passages`.
    sentences: Sequence[list[dict[str, Any]]] = ()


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
    # `Predictor`, or the subclass of it that runs this classifier.
    predictor_class: Any

    @property
    def model(self) -> "PairModel": ...

    def training_dataset(
        self, pairs: pd.DataFrame, plan: BatchPlan, layout: Layout, first_step: int
    ) -> "tf.data.Dataset":
        """Make a batch for each of `plan.batches(first_step)`."""

    def prediction_batches(self, pairs: pd.DataFrame, layout: Layout) -> tuple[NumberedBatches, np.ndarray]:
        """Make batches with a micro-batch for each replica, and say for each pair whether it was cut."""

    def pair_bytes(self, pairs: pd.DataFrame) -> float:
        """Estimate the memory that the forward pass of one of these pairs keeps for the backward one."""

    def announce(self) -> None:
        """Give the notices that have gathered since the last call, such as how many pairs were cut."""

    def save(self, folder: Path) -> None:
        """Write into an existing, empty folder all that `prepare_classifier` needs to make this classifier again."""
