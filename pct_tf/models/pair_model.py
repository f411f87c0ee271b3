"""The Keras model that every method extends: one training step for any number of devices and micro-batches."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.errors import InputError
from pct_tf.models.dropout import Dropout
from pct_tf.models.losses import answer_distribution, cross_entropy

Tensors = dict[str, tf.Tensor]


class PairModel(keras.Model):
    """A subclass gives `label_logits` for one part of a batch (see batching.py), and creates its weights in
    `__init__`. A training batch holds the three arrays of `batching.targets` beside the model's inputs.
    """

    def __init__(self, dropout_rate: float, seed: int, loss_names: Sequence[str] = ("loss",), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout_rate = dropout_rate
        self.seed = seed
        # A variable, so that runs with other seeds can share a compiled step. Keras must not count it as a weight.
        object.__setattr__(self, "_dropout_seed", tf.Variable(seed, trainable=False, dtype=tf.int64))
        self.loss_means = [keras.metrics.Mean(name) for name in loss_names]
        self.accuracy = keras.metrics.Mean("accuracy")
        self.built = True

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """Compute each pair's logit for each label. float32 [pairs, labels]"""
        raise NotImplementedError

    def pair_losses(self, part: Tensors, dropout: Dropout) -> tuple[Tensors, tf.Tensor]:
        """Compute each of `loss_names` as [pairs], of which `loss` is minimised, and the label logits."""
        logits = self.label_logits(part, dropout)
        return {"loss": cross_entropy(answer_distribution(logits), part["labels"])}, logits

    def reseed(self, seed: int) -> None:
        self.seed = seed
        self._dropout_seed.assign(seed)

    def unfused(self) -> AbstractContextManager[None]:
        """Within the block, nothing is compiled."""
        return nullcontext()

    @property
    def fitted_variables(self) -> list[tf.Variable]:
        """The variables that training sets without the optimizer."""
        return []

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self.loss_means, self.accuracy]

    def call(self, batch: Tensors, training: bool | None = None, dropout: Dropout | None = None) -> Any:
        """Compute label logits, part after part, with no dropout. [parts * pairs, labels]

        Given `dropout`, compute the `pair_losses` of one part instead: Keras collects `add_loss` only during a call.
        """
        if dropout is not None:
            return self.pair_losses(batch, dropout)
        logits = tf.map_fn(lambda part: self.label_logits(part, Dropout()), batch, fn_output_signature=tf.float32)
        return tf.reshape(logits, [-1, tf.shape(logits)[-1]])

    def total_losses(self, part: Tensors, dropout: Dropout, training: bool = False) -> tuple[Tensors, tf.Tensor]:
        """Compute `pair_losses`, and add the losses of `add_loss` and of regularizers to each pair's `loss`."""
        losses, logits = self(part, training=training, dropout=dropout)
        if added := [tf.reduce_sum(tf.cast(each, tf.float32)) for each in self.losses]:
            losses = {**losses, "loss": losses["loss"] + tf.add_n(added)}
        return losses, logits

    def train_step(self, batch: Tensors) -> Tensors:
        *gradients, sums = self.batch_gradients(batch, tf.convert_to_tensor(self.optimizer.iterations))
        if isinstance(self.optimizer, keras.mixed_precision.LossScaleOptimizer):
            gradients = self.optimizer.get_unscaled_gradients(gradients)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
        return self._record(sums)

    def batch_gradients(self, batch: Tensors, step: tf.Tensor) -> list[tf.Tensor]:
        """One replica's gradients, and last its metrics' sums. The number of the `step` seeds the dropout."""
        variables = self.trainable_variables
        scaled = isinstance(self.optimizer, keras.mixed_precision.LossScaleOptimizer)
        seed = tf.stack([self._dropout_seed, step])

        def part_gradients(part: Tensors) -> list[tf.Tensor]:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                losses, logits = self.total_losses(part, Dropout(self.dropout_rate, seed, part["pair_numbers"]), True)
                # The weights add up to 1 over all replicas, whose gradients the optimizer sums.
                loss = tf.reduce_sum(losses["loss"] * part["weights"])
                loss = self.optimizer.get_scaled_loss(loss) if scaled else loss
            gradients = tape.gradient(loss, variables)
            if idle := [each.name for each, gradient in zip(variables, gradients, strict=True) if gradient is None]:
                raise InputError(
                    f"no loss depends on {idle[0]}, so it cannot learn. Use it in `pair_losses`, or freeze it."
                )
            return [*map(tf.convert_to_tensor, gradients), self._sums(part, losses, logits)]

        return _sum_over_parts(part_gradients, batch, [v.shape for v in variables] + [self._sums_shape])

    def test_step(self, batch: Tensors) -> Tensors:
        return self.measure(batch, lambda part: self.total_losses(part, Dropout()))

    def measure(self, batch: Tensors, losses_of: Callable[[Tensors], tuple[Tensors, tf.Tensor]]) -> Tensors:
        """Update the metrics with a batch. `losses_of` gives a part's loss terms and label logits."""
        sums = _sum_over_parts(lambda part: [self._sums(part, *losses_of(part))], batch, [self._sums_shape])
        return self._record(*sums)

    @property
    def _sums_shape(self) -> tf.TensorShape:
        return tf.TensorShape([len(self.metrics) + 1])

    def _sums(self, part: Tensors, losses: Tensors, logits: tf.Tensor) -> tf.Tensor:
        """Each metric summed over the part's real pairs, and last their count."""
        right = tf.cast(tf.argmax(logits, -1, tf.int32) == part["labels"], tf.float32)
        values = tf.stack([*(losses[mean.name] for mean in self.loss_means), right, tf.ones_like(right)])
        return tf.reduce_sum(tf.where(part["weights"] > 0, values, 0.0), axis=1)

    def _record(self, sums: tf.Tensor) -> Tensors:
        # Through metrics, since a bare tensor is reduced over replicas differently on a TPU.
        for index, metric in enumerate(self.metrics):
            metric.update_state(sums[index] / tf.maximum(sums[-1], 1.0), sample_weight=sums[-1])
        return {metric.name: metric.result() for metric in self.metrics}


def _sum_over_parts(
    function: Callable[[Tensors], list[tf.Tensor]], batch: Tensors, shapes: list[tf.TensorShape]
) -> list[tf.Tensor]:
    """One part at a time, so that only one part's activations are alive."""

    def of_part(index: tf.Tensor) -> list[tf.Tensor]:
        return function({name: values[index] for name, values in batch.items()})

    if batch["labels"].shape[0] == 1:
        return of_part(tf.constant(0))

    def add(index: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        sums = [tf.ensure_shape(total + new, total.shape) for total, new in zip(totals, of_part(index), strict=True)]
        # The next part may start only when this one is added up.
        with tf.control_dependencies(sums):
            return index + 1, sums

    parts = tf.shape(batch["labels"])[0]
    zeros = [tf.zeros(shape) for shape in shapes]
    return tf.while_loop(lambda index, _: index < parts, add, (tf.constant(0), zeros), parallel_iterations=1)[1]
