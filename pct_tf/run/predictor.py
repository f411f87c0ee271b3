"""Running a classifier over a pair table, on any devices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.devices.strategy import Devices
from pct_tf.models.batching import FILLER, Batch
from pct_tf.models.classifier import Classifier
from pct_tf.models.dropout import Dropout
from pct_tf.models.pair_model import Tensors


class Predictor:
    def __init__(self, classifier: Classifier, devices: Devices) -> None:
        self.classifier, self._devices = classifier, devices
        self._functions: dict[str, Any] = {}

    def compute(self, output: str, pairs: pd.DataFrame, advance: Callable[[int], object] = int) -> np.ndarray:
        """Call the model's function `output`, such as `label_logits`, on one pair or more. -> [pairs, ...]"""
        result = np.empty(0)
        for rows, batch in self.classifier.prediction_batches(pairs, self._devices.prediction_layout()):
            real = rows.reshape(-1) != FILLER
            values = self._run(output, batch).numpy()[real]
            if not result.size:
                result = np.empty((len(pairs), *values.shape[1:]), values.dtype)
            result[rows.reshape(-1)[real]] = values
            advance(len(values))
        return result

    def _run(self, output: str, batch: Batch) -> tf.Tensor:
        fixed_shapes = self._devices.prediction_layout().fixed_shapes
        if output not in self._functions:
            self._functions[output] = self._function(output, None if fixed_shapes else batch)
        if not fixed_shapes:
            return self._functions[output]({name: array[0] for name, array in batch.items()})
        parts = self._devices.strategy.experimental_distribute_values_from_function(
            lambda context: {
                name: tf.constant(array[context.replica_id_in_sync_group]) for name, array in batch.items()
            }
        )
        return self._functions[output](parts)

    def _function(self, output: str, any_shape_like: Batch | None) -> Any:
        """A function of one part of any shape, given an example batch; else of a fixed-shape part for each replica."""
        strategy, function = self._devices.strategy, getattr(self.classifier.model, output)

        @tf.autograph.experimental.do_not_convert
        def of_part(part: Tensors) -> tf.Tensor:
            return function(part, Dropout())

        if any_shape_like is not None:
            signature = {name: tf.TensorSpec([None] * (x.ndim - 1), x.dtype) for name, x in any_shape_like.items()}
            return tf.function(of_part, input_signature=[signature], autograph=False)
        on_replica = of_part
        if self._devices.uses_xla:
            # Wrapped, since MirroredStrategy may put all its replicas into a tf.function that it is given directly.
            on_replica = tf.autograph.experimental.do_not_convert(
                tf.function(of_part, jit_compile=True, autograph=False)
            )

        # TPUStrategy names its cluster after this function, and refuses the name of a lambda.
        def of_parts(parts: Any) -> tf.Tensor:
            return strategy.gather(strategy.run(on_replica, args=(parts,)), axis=0)

        return tf.function(of_parts, autograph=False)
