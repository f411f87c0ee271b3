"""The base of every Keras model here: gradients summed over micro-batches and replicas, and the metrics."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.errors import InputError
from pct_tf.training.dropout import Dropout

Tensors = dict[str, tf.Tensor]
# For a micro-batch: each loss term as [pairs], and the label logits.
Losses = tuple[Tensors, tf.Tensor]


class Mean(keras.metrics.Mean):
    def load_own_variables(self, store: Any) -> None:
        """Keras fails to load a metric under a strategy, and resets it before every use anyway."""


class PairModel(keras.Model):
    """A classifier of sentence pairs that trains by cross-entropy, unless a subclass has a loss of its own.

    A subclass gives `label_logits` for one micro-batch, `part`, and creates its weights in `__init__`.
    A training batch holds the three arrays of `batching.targets` beside the model's inputs.
    """

    # Whether XLA compiles each replica's gradients.
    compiles_gradients = False

    def __init__(self, dropout_rate: float, seed: int, loss_names: Sequence[str] = ("loss",), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout_rate = dropout_rate
        self.seed = seed
        # A variable, so that runs with other seeds can share a compiled step. Keras must not count it as a weight.
        object.__setattr__(self, "_dropout_seed", tf.Variable(seed, trainable=False, dtype=tf.int64))
        self.loss_means = [Mean(name) for name in loss_names]
        self.accuracy = Mean("accuracy")
        self.built = True

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """Compute each pair's logit for each label. float32 [pairs, labels]"""
        raise NotImplementedError

    def pair_losses(self, part: Tensors, dropout: Dropout) -> Losses:
        logits = self.label_logits(part, dropout)
        return {"loss": tf.nn.sparse_softmax_cross_entropy_with_logits(part["labels"], logits)}, logits

    def call(self, batch: Tensors, training: bool | None = None) -> tf.Tensor:
        """Compute label logits with no dropout, one micro-batch at a time. [micro-batches * pairs, labels]"""
        logits = tf.map_fn(lambda part: self.label_logits(part, Dropout()), batch, fn_output_signature=tf.float32)
        return tf.reshape(logits, [-1, tf.shape(logits)[-1]])

    def train_step(self, batch: Tensors) -> Tensors:
        def gradients_of(part: Tensors, dropout: Dropout) -> tuple[list[tf.Tensor], Losses]:
            with tf.GradientTape() as tape:
                result = self.pair_losses(part, dropout)
                loss = self.share_of_batch_mean(result[0]["loss"], part)
            return tape.gradient(loss, self.trainable_variables), result

        gradients, totals = self.accumulate(gradients_of, batch)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
        return self.update_metrics(totals)

    def share_of_batch_mean(self, losses: tf.Tensor, part: Tensors) -> tf.Tensor:
        """Weigh a micro-batch's losses so that those of all micro-batches and replicas add up to the batch mean."""
        loss = tf.reduce_sum(losses * part["weights"])
        return self.optimizer.get_scaled_loss(loss) if self._scales_loss else loss

    def accumulate(
        self, gradients_of: Callable[[Tensors, Dropout], tuple[list[tf.Tensor], Losses]], batch: Tensors
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Add up the gradients of this replica's micro-batches, and the totals for `update_metrics`."""
        variables = self.trainable_variables

        def batch_gradients(batch: Tensors, seed: tf.Tensor) -> list[tf.Tensor]:
            def of_micro_batch(part: Tensors) -> list[tf.Tensor]:
                gradients, result = gradients_of(part, Dropout(self.dropout_rate, seed, part["pair_numbers"]))
                if idle := [each.name for each, found in zip(variables, gradients, strict=True) if found is None]:
                    raise InputError(
                        f"no loss depends on {idle[0]}, so it cannot learn. Use it in `pair_losses`, or freeze it."
                    )
                return [*map(tf.convert_to_tensor, gradients), self._totals(part, *result)]

            return _sum_over(batch, of_micro_batch, [*(each.shape for each in variables), self._totals_shape])

        if self.compiles_gradients:
            batch_gradients = tf.function(batch_gradients, jit_compile=True, autograph=False)
        *gradients, totals = batch_gradients(batch, tf.stack([self._dropout_seed, self.optimizer.iterations]))
        return self.optimizer.get_unscaled_gradients(gradients) if self._scales_loss else gradients, totals

    def measure(self, losses_of: Callable[[Tensors], Losses], batch: Tensors) -> Tensors:
        """Update the metrics with a batch, and train nothing."""
        (totals,) = _sum_over(batch, lambda part: [self._totals(part, *losses_of(part))], [self._totals_shape])
        return self.update_metrics(totals)

    def update_metrics(self, totals: tf.Tensor) -> Tensors:
        # Through Keras metrics, since a bare tensor is reduced over replicas differently on a TPU.
        for index, metric in enumerate(self.metrics):
            metric.update_state(totals[index] / tf.maximum(totals[-1], 1.0), sample_weight=totals[-1])
        return {metric.name: metric.result() for metric in self.metrics}

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self.loss_means, self.accuracy]

    @property
    def fitted_variables(self) -> list[tf.Variable]:
        """The variables that training sets without the optimizer."""
        return []

    def reseed(self, seed: int) -> None:
        self.seed = seed
        self._dropout_seed.assign(seed)

    def unfused(self) -> AbstractContextManager[None]:
        """Within the block, XLA compiles nothing."""
        return nullcontext()

    @property
    def _scales_loss(self) -> bool:
        return isinstance(self.optimizer, keras.mixed_precision.LossScaleOptimizer)

    @property
    def _totals_shape(self) -> tf.TensorShape:
        return tf.TensorShape([len(self.metrics) + 1])

    def _totals(self, part: Tensors, losses: Tensors, logits: tf.Tensor) -> tf.Tensor:
        """Sum each metric over the pairs that are not padding. The last total is their count."""
        right = tf.cast(tf.argmax(logits, -1, tf.int32) == part["labels"], tf.float32)
        values = tf.stack([*(losses[mean.name] for mean in self.loss_means), right, tf.ones_like(right)])
        return tf.reduce_sum(tf.where(part["weights"] > 0, values, 0.0), axis=1)


def _sum_over(
    batch: Tensors, function: Callable[[Tensors], list[tf.Tensor]], shapes: list[tf.TensorShape]
) -> list[tf.Tensor]:
    """Add up a function of each micro-batch. They run in turn, so that only one's activations are in memory."""

    def at(index: tf.Tensor) -> list[tf.Tensor]:
        return function({name: values[index] for name, values in batch.items()})

    if batch["labels"].shape[0] == 1:
        return at(tf.constant(0))

    def add(index: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        sums = [tf.ensure_shape(total + new, total.shape) for total, new in zip(totals, at(index), strict=True)]
        with tf.control_dependencies(sums):
            return index + 1, sums

    count, zeros = tf.shape(batch["labels"])[0], [tf.zeros(shape) for shape in shapes]
    return tf.while_loop(lambda index, _: index < count, add, (tf.constant(0), zeros), parallel_iterations=1)[1]
