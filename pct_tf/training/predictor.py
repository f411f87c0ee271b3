"""Running a classifier over a pair table, on any devices."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.progress import muted_notices, progress_bar
from pct_tf.training.batching import PADDING_PAIR, Batch
from pct_tf.training.classifier import Computed, Output
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors
from pct_tf.training.runtime import exact_float32
from pct_tf.training.strategy import Devices


class Predictor:
    def __init__(self, classifier: Any, devices: Devices, functions: dict[Output, Any] | None = None) -> None:
        """`functions` keeps what is traced, and may come from another predictor of the very same Keras model."""
        self.classifier, self.devices = classifier, devices
        self._functions = {} if functions is None else functions
        # If set, the next batch runs op by op, which is done sooner than a graph could be traced and compiled.
        self.first_is_eager = False

    def compute(self, output: Output, pairs: pd.DataFrame, advance: Callable[[int], object] = int) -> Computed:
        """Compute an output for one pair or more. `advance` is told the number of pairs as they are done."""
        batches, was_cut = self.classifier.prediction_batches(pairs, self.devices.prediction_layout())
        result = np.empty(0)
        for rows, batch in batches:
            real = rows.reshape(-1) != PADDING_PAIR
            values = self.run_batch(output, batch)[real]
            if not result.size:
                result = np.empty((len(pairs), *values.shape[1:]), values.dtype)
            result[rows.reshape(-1)[real]] = values
            advance(len(values))
        return Computed(result, was_cut, [[] for _ in range(len(pairs))])

    def compute_in_training(self, output: Output, pairs: pd.DataFrame, seen_before: bool = True) -> np.ndarray:
        """As `compute`, with a progress bar. Notices, such as how many pairs were cut, come only for new pairs."""
        self.classifier.announce()
        with progress_bar("reading pairs", total=len(pairs), unit="pair", leave=False) as bar:
            values = self.compute(output, pairs, bar.update).values
        with muted_notices() if seen_before else nullcontext():
            self.classifier.announce()
        return values

    def training_pairs(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Give the pairs as the model will read them."""
        return pairs

    @exact_float32()
    def run_batch(self, output: Output, batch: Batch) -> np.ndarray:
        fixed_shapes, model = self.devices.prediction_layout().fixed_shapes, self.classifier.model
        if self.first_is_eager and not fixed_shapes and output not in self._functions:
            self.first_is_eager = False
            with model.unfused():
                return output(model, {name: tf.constant(array[0]) for name, array in batch.items()}, Dropout()).numpy()
        if output not in self._functions:
            self._functions[output] = self._function(output, None if fixed_shapes else batch)
        if not fixed_shapes:
            return self._functions[output]({name: array[0] for name, array in batch.items()}).numpy()
        shares = self.devices.strategy.experimental_distribute_values_from_function(
            lambda context: {name: tf.constant(x[context.replica_id_in_sync_group]) for name, x in batch.items()}
        )
        return self._functions[output](shares).numpy()

    def _function(self, output: Output, any_shape_like: Batch | None) -> Any:
        """Trace for one micro-batch of any shape, given an example; else for a fixed-shape one on each replica."""
        strategy, model = self.devices.strategy, self.classifier.model

        @tf.autograph.experimental.do_not_convert
        def of_part(part: Tensors) -> tf.Tensor:
            return output(model, part, Dropout())

        if any_shape_like is not None:
            signature = {name: tf.TensorSpec([None] * (x.ndim - 1), x.dtype) for name, x in any_shape_like.items()}
            return tf.function(of_part, input_signature=[signature], autograph=False)
        on_replica = of_part
        if self.devices.uses_xla:
            # Wrapped, since MirroredStrategy may put all its replicas into a tf.function that it is given directly.
            compiled = tf.function(of_part, jit_compile=True, autograph=False)
            on_replica = tf.autograph.experimental.do_not_convert(compiled)

        # TPUStrategy names its cluster after this function, and refuses the name of a lambda.
        def of_parts(parts: Any) -> tf.Tensor:
            return strategy.gather(strategy.run(on_replica, args=(parts,)), axis=0)

        return tf.function(of_parts, autograph=False)
