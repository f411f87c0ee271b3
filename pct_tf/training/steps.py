"""Running a model's training step on a strategy's devices."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pct_tf.training.datasets import distribute
from pct_tf.training.pair_model import PairModel
from pct_tf.training.runtime import exact_float32


class TrainingStep:
    """A model's training step on the devices. It is traced and compiled once for all datasets of one signature."""

    def __init__(self, strategy: Any, model: PairModel, uses_xla: bool = False, uses_loop: bool = False) -> None:
        """Set `uses_loop` if any call will take several steps, so that a single step is not compiled as well."""
        self._strategy, self._model, self._uses_loop = strategy, model, uses_loop
        train_step = model.train_step
        if uses_xla and strategy.num_replicas_in_sync == 1:
            train_step = tf.function(train_step, jit_compile=True, autograph=False)
        # Replicas exchange gradients outside XLA, so with several the update is left out.
        model.compiles_gradients = uses_xla and strategy.num_replicas_in_sync > 1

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
            with exact_float32():
                if self._uses_loop:
                    self._several_steps(iterator, tf.constant(count))
                else:
                    self._one_step(iterator)
            return {metric.name: float(metric.result()) for metric in self._model.metrics}

        return run
