"""Running a model's training step on a strategy's devices."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pct_tf.models.pair_model import PairModel, Tensors


def distribute(strategy: Any, dataset: tf.data.Dataset) -> Any:
    """Give each replica its parts of every batch. Each worker builds whole batches, and keeps its own share."""
    replicas = strategy.num_replicas_in_sync

    def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        first = context.input_pipeline_id * local

        def shares(batch: Tensors) -> Tensors:
            return {name: tf.stack(tf.split(values, replicas)[first : first + local]) for name, values in batch.items()}

        # Endless, so that tf.distribute adds no handling of a partial last batch, whose shapes a TPU cannot fix.
        return dataset.map(tf.autograph.experimental.do_not_convert(shares)).unbatch().repeat().prefetch(2 * local)

    return strategy.distribute_datasets_from_function(of_worker)


class TrainingStep:
    """A model's training step on the devices. It is traced and compiled once for all datasets of one signature."""

    def __init__(self, strategy: Any, model: PairModel, uses_xla: bool = False, uses_loop: bool = False) -> None:
        """Set `uses_loop` if any call will take several steps, so that a single step is not compiled as well."""
        self._strategy, self._model, self._uses_loop = strategy, model, uses_loop
        train_step = model.train_step
        if uses_xla and strategy.num_replicas_in_sync == 1:
            train_step = tf.function(train_step, jit_compile=True, autograph=False)
        elif uses_xla:
            # Replicas exchange gradients outside XLA, so the update is left out.
            model.batch_gradients = tf.function(model.batch_gradients, jit_compile=True, autograph=False)  # type: ignore[method-assign]

        def step(batches: Any) -> None:
            strategy.run(tf.autograph.experimental.do_not_convert(train_step), args=(next(batches),))

        @tf.function
        def several_steps(batches: Any, count: tf.Tensor) -> None:
            for _ in tf.range(count):
                tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                step(batches)

        # A single step runs without the loop, which costs memory and blocks some of the graph optimizer.
        self._one_step, self._several_steps = tf.function(step, autograph=False), several_steps

    def runner(self, dataset: tf.data.Dataset) -> Callable[[int], dict[str, float]]:
        """Make a function that trains on the next so many batches in one call, and gives their mean metrics."""
        iterator = iter(distribute(self._strategy, dataset))

        def run(count: int) -> dict[str, float]:
            self._uses_loop = self._uses_loop or count > 1
            self._model.reset_metrics()
            if self._uses_loop:
                self._several_steps(iterator, tf.constant(count))
            else:
                self._one_step(iterator)
            return {metric.name: float(metric.result()) for metric in self._model.metrics}

        return run
