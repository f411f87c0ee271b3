"""Micro-batches of packed questions, and the batches for prediction."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pct_tf.backbone.packing import USUAL_WIDTH, lay_out, pack, row_width
from pct_tf.errors import InputError
from pct_tf.tasks.graph_preprocessor import Questions
from pct_tf.training.batching import PADDING_PAIR, Batch, Layout, targets
from pct_tf.training.classifier import NumberedBatches
from pct_tf.training.datasets import batch_dataset, targets_spec
from pct_tf.training.pair_model import Tensors

# Prediction packs this many questions at a time, and runs about this many tokens at a time on each device.
_PACKING_WINDOW = 512

_TOKENS, _FIXED_TOKENS = 2048, 8192

_FIXED_QUESTIONS_PER_ROW = 4
_PADDED_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def ordered_dataset(
    questions: Questions, labels: np.ndarray | None, batch_size: int, layout: Layout, max_length: int
) -> tf.data.Dataset:
    """Batches of consecutive pairs, each asked once, for Keras's `predict` and `evaluate`."""
    fixed, count = layout.fixed_shapes, len(questions.lengths)
    arranged = []
    for start in range(0, count, batch_size):
        rows = np.arange(start, min(start + batch_size, count))
        places, lengths = (
            math.ceil((batch_size if fixed else len(rows)) / layout.micro_batches),
            questions.lengths[rows],
        )
        dealt = np.pad(rows, (0, layout.micro_batches * places - len(rows)), constant_values=PADDING_PAIR).reshape(
            -1, places
        )
        width = max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()) // layout.micro_batches)
        arranged.append((dealt, [pack_questions([questions], members, width) for members in dealt], width))
    height = max(len(packing) for _, packings, _ in arranged for packing in packings) if fixed else None

    def batch(dealt: np.ndarray, packings: list[list[list[int]]], width: int) -> Batch:
        shape = (height or max(map(len, packings)), width)
        micro_batches = [
            micro_batch([questions], members, packing, shape) for members, packing in zip(dealt, packings, strict=True)
        ]
        # One sort key for all pairs keeps them in the order of arrival, also when datasets are joined or cut.
        order = np.where(dealt == PADDING_PAIR, PADDING_PAIR, 0).astype(np.int32)
        return {**stacked(micro_batches), "order": order, **({} if labels is None else targets(dealt, labels))}

    shape = (height, max_length if fixed else None)
    spec = batch_spec(layout.micro_batches, shape, 1, places if fixed else None, labelled=labels is not None)
    return batch_dataset(lambda: itertools.starmap(batch, arranged), spec, len(arranged))


def prediction_batches(questions: Questions, layout: Layout, max_length: int) -> NumberedBatches:
    """Make batches with a micro-batch for each replica, each with its questions' numbers."""
    # Attention costs the square of the width, so a few long questions must not widen the rows of all.
    is_long = (questions.lengths > USUAL_WIDTH) & (not layout.fixed_shapes)
    for numbers in (np.flatnonzero(~is_long), np.flatnonzero(is_long)):
        if len(numbers):
            yield from _batches_of_one_width(questions, numbers, layout, max_length)


def _batches_of_one_width(questions: Questions, wanted: np.ndarray, layout: Layout, max_length: int) -> NumberedBatches:
    fixed, lengths = layout.fixed_shapes, questions.lengths[wanted]
    width = max_length if fixed else row_width(int(lengths.max()), int(lengths.sum()))
    height = max((_FIXED_TOKENS if fixed else _TOKENS) // width, 1)
    most = max(height * _FIXED_QUESTIONS_PER_ROW, width)

    groups: list[list[list[int]]] = [[]]
    for start in range(0, len(lengths), _PACKING_WINDOW):
        for row in pack(lengths[start : start + _PACKING_WINDOW].tolist(), width):
            if len(groups[-1]) == height or sum(map(len, groups[-1])) + len(row) > most:
                groups.append([])
            groups[-1].append([int(wanted[start + item]) for item in row])

    for first in range(0, len(groups), layout.replicas):
        chosen = groups[first : first + layout.replicas]
        chosen += [[]] * (layout.replicas - len(chosen))
        shape = (height if fixed else max(map(len, chosen)), width)
        members = np.full(
            (layout.replicas, most if fixed else max(sum(map(len, rows)) for rows in chosen)), PADDING_PAIR
        )
        micro_batches = []
        for numbers, rows in zip(members, chosen, strict=True):
            items = [item for row in rows for item in row]
            numbers[: len(items)] = items
            place = {item: index for index, item in enumerate(items)}
            micro_batches.append(
                micro_batch([questions], numbers, [[place[item] for item in row] for row in rows], shape)
            )
        yield members, stacked(micro_batches)


def batch_spec(
    micro_batches: int, shape: tuple[int | None, int | None], views: int, places: int | None, labelled: bool
) -> dict[str, tf.TensorSpec]:
    by_view, by_pair = (
        tf.TensorSpec([micro_batches, views, places], tf.int32),
        tf.TensorSpec([micro_batches, places], tf.int32),
    )
    spec = {"input_ids": tf.TensorSpec([micro_batches, *shape], tf.int32), "slots": by_view, "templates": by_view}
    return {**spec, "order": by_pair, **(targets_spec(micro_batches, places) if labelled else {})}


def pack_questions(views: list[Questions], members: np.ndarray, width: int) -> list[list[int]]:
    """Pack the questions of a micro-batch's pairs into rows of question numbers."""
    real = np.flatnonzero(np.tile(members != PADDING_PAIR, len(views)))
    sizes = np.concatenate([view.lengths[members] for view in views])[real]
    return [real[row].tolist() for row in pack(sizes.tolist(), width)]


def micro_batch(views: list[Questions], members: np.ndarray, rows: list[list[int]], shape: tuple[int, int]) -> Batch:
    """Lay out the `rows` of question numbers, view * places + place. A padding pair is read at position 0."""
    ids, starts = lay_out([view[member] for view in views for member in members], rows, shape, views[0].pad)
    slots = starts.reshape(len(views), -1) + np.stack([view.mask_positions[members] for view in views])
    templates = np.stack([view.templates[members] for view in views]).astype(np.int32)
    return {
        "input_ids": ids,
        "slots": np.where(members == PADDING_PAIR, 0, slots).astype(np.int32),
        "templates": templates,
    }


def stacked(micro_batches: list[Batch]) -> Batch:
    return {name: np.stack([part[name] for part in micro_batches]) for name in micro_batches[0]}


def from_padded(batch: Mapping[str, Any], labels: Any, pad: int, mask: int) -> Tensors:
    """Make a batch of one micro-batch from a tokenizer's, which is [pairs, length] or [pairs, views, length]."""
    given = {name: tf.cast(batch[name], tf.int32) for name in _PADDED_INPUTS if name in batch}
    given.setdefault("attention_mask", tf.cast(given["input_ids"] != pad, tf.int32))
    given = {name: each[:, None] if each.shape.rank == 2 else each for name, each in given.items()}
    given["input_ids"] = ids = tf.where(given["attention_mask"] > 0, given["input_ids"], pad)
    pairs, views, width = (ids.shape[axis] or tf.shape(ids)[axis] for axis in range(3))
    has_one_mask = tf.reduce_all(tf.math.count_nonzero(ids == mask, -1) == 1)
    message = f"each row of input_ids needs the mask token, {mask}, exactly once. Was a long row cut before it?"
    if tf.executing_eagerly() and not has_one_mask:
        raise InputError(message)
    with tf.control_dependencies([tf.debugging.assert_equal(has_one_mask, True, message)]):
        columns = tf.argmax(tf.cast(ids == mask, tf.int32), -1, tf.int32)
    replica = tf.distribute.get_replica_context()
    first = tf.cast(replica.replica_id_in_sync_group, tf.int32) * 2**16 if replica else 0
    part = {name: tf.reshape(each, [pairs * views, width]) for name, each in given.items()}
    part["slots"] = tf.transpose(tf.reshape(tf.range(pairs * views), [pairs, views]) * width + columns)
    part |= {"order": tf.zeros([pairs], tf.int32), "pair_numbers": first + tf.range(pairs)}
    if (labels := batch.get("labels", labels)) is not None:
        count = replica.all_reduce("SUM", tf.cast(pairs, tf.float32)) if replica else tf.cast(pairs, tf.float32)
        part |= {"labels": tf.reshape(tf.cast(labels, tf.int32), [pairs]), "weights": tf.ones([pairs]) / count}
    return {name: values[None] for name, values in part.items()}
