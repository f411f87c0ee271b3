"""Batches that are made in Python, as a tf.data pipeline, and each replica's share of them."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from pct_tf.training.batching import PADDING_PAIR, Batch
from pct_tf.training.pair_model import Tensors


def batch_dataset(
    batches: Callable[[], Iterator[Batch]], spec: dict[str, tf.TensorSpec], count: int
) -> tf.data.Dataset:
    options = tf.data.Options()
    # There is nothing to tune, and closing an iterator can wait a minute for the tuner's thread to wake.
    options.autotune.enabled = False
    dataset = tf.data.Dataset.from_generator(batches, output_signature=spec)
    return dataset.apply(tf.data.experimental.assert_cardinality(count)).with_options(options)


def targets_spec(micro_batches: int, places: int | None) -> dict[str, tf.TensorSpec]:
    """The signature of `batching.targets`."""
    types = {"labels": tf.int32, "weights": tf.float32, "pair_numbers": tf.int32}
    return {name: tf.TensorSpec([micro_batches, places], dtype) for name, dtype in types.items()}


def distribute(strategy: Any, dataset: tf.data.Dataset) -> Any:
    """Give each replica its micro-batches of every batch. Each worker builds whole batches, and keeps its own share."""
    replicas = strategy.num_replicas_in_sync

    def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        first = context.input_pipeline_id * local

        def shares(batch: Tensors) -> Tensors:
            return {name: tf.stack(tf.split(values, replicas)[first : first + local]) for name, values in batch.items()}

        # Endless, so that tf.distribute adds no handling of a partial last batch, whose shapes a TPU cannot fix.
        return dataset.map(tf.autograph.experimental.do_not_convert(shares)).unbatch().repeat().prefetch(2 * local)

    return strategy.distribute_datasets_from_function(of_worker)


def for_replicas(dataset: tf.data.Dataset, replicas: int) -> tf.data.Dataset:
    """Add empty micro-batches until every replica can have as many."""
    count = dataset.element_spec["order"].shape[0]
    if not (missing := -count % replicas):
        return dataset

    def padded(batch: Tensors) -> Tensors:
        empty = {"weights": 0, "order": PADDING_PAIR, "pair_numbers": PADDING_PAIR}
        firsts = {name: x[:1] * 0 + empty[name] if name in empty else x[:1] for name, x in batch.items()}
        return {name: tf.concat([values, *[firsts[name]] * missing], 0) for name, values in batch.items()}

    return dataset.map(tf.autograph.experimental.do_not_convert(padded))
