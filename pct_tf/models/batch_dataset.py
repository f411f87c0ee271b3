"""Batches made in Python, as a tf.data pipeline. Both model families use this."""

from collections.abc import Callable, Iterator

import tensorflow as tf

from pct_tf.models.batching import Batch


def batch_dataset(
    batches: Callable[[], Iterator[Batch]], spec: dict[str, tf.TensorSpec], count: int
) -> tf.data.Dataset:
    options = tf.data.Options()
    # There is nothing to tune, and closing an iterator can wait a minute for the tuner's thread to wake.
    options.autotune.enabled = False
    dataset = tf.data.Dataset.from_generator(batches, output_signature=spec)
    return dataset.apply(tf.data.experimental.assert_cardinality(count)).with_options(options)


def targets_spec(parts: int, places: int | None) -> dict[str, tf.TensorSpec]:
    """The signature of `batching.targets`."""
    types = {"labels": tf.int32, "weights": tf.float32, "pair_numbers": tf.int32}
    return {name: tf.TensorSpec([parts, places], dtype) for name, dtype in types.items()}
