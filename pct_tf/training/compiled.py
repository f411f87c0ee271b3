"""A model on the devices with all that was compiled for it, which a later run of the same shape can take over.

On an accelerator, compiling a step takes about a minute, and a few-shot run then trains for seconds.
"""

import dataclasses
import gc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pct_tf.tasks.settings import Settings
from pct_tf.training.batching import Layout
from pct_tf.training.classifier import Classifier, Output
from pct_tf.training.optimizers import make_optimizer, schedule_shape
from pct_tf.training.predictor import Predictor
from pct_tf.training.steps import TrainingStep
from pct_tf.training.strategy import Devices


class CompiledModel:
    def __init__(self, build: Callable[[], Classifier], devices: Devices, least_rows: int = 0) -> None:
        self.devices, self._least_rows = devices, least_rows
        with devices.strategy.scope():
            classifier = build()
        self._model = classifier.model
        self._prediction_functions: dict[Output, Any] = {}
        self.predictor: Predictor = classifier.predictor_class(classifier, devices, self._prediction_functions)
        self._step: TrainingStep | None = None
        self._optimizer: Any = None
        self._optimizer_state: list[tf.Variable] = []
        # The one value that fills each of those variables at the start.
        self._first_state: list[tf.Tensor] = []

    def start_over(self, build: Callable[[], Classifier]) -> None:
        """Take the first weights and the seed of another run. The run that had this model can no longer answer."""
        with tf.device("CPU:0"):
            classifier = build()
        for weight, first in zip(self._model.weights, classifier.model.weights, strict=True):
            weight.assign(first)
        self._model.reseed(classifier.model.seed)
        classifier.model = self._model  # type: ignore[misc]
        self.predictor = classifier.predictor_class(classifier, self.devices, self._prediction_functions)
        gc.collect()

    def fresh_optimizer(
        self, settings: Settings, steps: int, variables: list[tf.Variable]
    ) -> tuple[Any, list[tf.Variable]]:
        """Give the model an optimizer that has taken no step. Returns it, and the variables of its state."""
        with self.devices.strategy.scope():
            if self._optimizer is None:
                self._optimizer, self._optimizer_state = make_optimizer(settings, steps, variables)
                self._first_state = [tf.reshape(each, [-1])[0].numpy() for each in self._optimizer_state]
            else:
                self._optimizer.learning_rate.shape.assign(schedule_shape(settings, steps))
                for each, first in zip(self._optimizer_state, self._first_state, strict=True):
                    each.assign(tf.fill(each.shape, first))
            self._model.compile(optimizer=self._optimizer)
        return self._optimizer, self._optimizer_state

    def training_layout(self, accumulation: int) -> Layout:
        return dataclasses.replace(self.devices.training_layout(accumulation), least_rows=self._least_rows)

    def step_runner(self, dataset: tf.data.Dataset, uses_loop: bool) -> Callable[[int], dict[str, float]]:
        if "input_ids" in dataset.element_spec:
            self._least_rows = dataset.element_spec["input_ids"].shape[1] or 0
        self._step = self._step or TrainingStep(self.devices.strategy, self._model, self.devices.uses_xla, uses_loop)
        return self._step.runner(dataset)
