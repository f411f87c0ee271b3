"""A table of pairs in, numbers for each pair out, on any devices. Evaluation knows no more of a model than this."""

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
        """`output` names a method of the model, such as `label_logits`. -> [pairs, ...], for one pair or more."""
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
        strategy, method = self._devices.strategy, getattr(self.classifier.model, output)

        @tf.autograph.experimental.do_not_convert
        def of_part(part: Tensors) -> tf.Tensor:
            return method(part, Dropout())

        if not self._devices.prediction_layout().fixed_shapes:
            if output not in self._functions:
                signature = {
                    name: tf.TensorSpec([None] * (array.ndim - 1), array.dtype) for name, array in batch.items()
                }
                self._functions[output] = tf.function(of_part, input_signature=[signature], autograph=False)
            return self._functions[output]({name: array[0] for name, array in batch.items()})

        # TPUStrategy names its cluster after this function, and refuses the name of a lambda.
        def of_parts(parts: Any) -> tf.Tensor:
            return strategy.gather(strategy.run(of_part, args=(parts,)), axis=0)

        if output not in self._functions:
            self._functions[output] = tf.function(of_parts, autograph=False)
        parts = strategy.experimental_distribute_values_from_function(
            lambda context: {
                name: tf.constant(array[context.replica_id_in_sync_group]) for name, array in batch.items()
            }
        )
        return self._functions[output](parts)
