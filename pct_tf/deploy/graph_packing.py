"""Packing in TensorFlow ops, for the SavedModel, where no Python runs."""

import tensorflow as tf

from pct_tf.backbone.packing import USUAL_WIDTH

# The packing is made at each of these widths above the least, and the one with the fewest slots wins.
_EXTRA_WIDTHS = tuple(range(0, 24, 2))


def pack_in_graph(ids: tf.Tensor, lengths: tf.Tensor, pad: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Flat ids of one or more questions -> rows [rows, width], and each question's start as row * width + column.

    First fit, longest question first.
    """
    count, total = tf.size(lengths), tf.size(ids)
    even_width = -(-total // -(-total // USUAL_WIDTH))
    widths = tf.maximum(tf.reduce_max(lengths), even_width) + tf.constant(_EXTRA_WIDTHS)
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)

    def place(index: tf.Tensor, used: tf.Tensor, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """used [widths, rows], starts [widths, questions]"""
        length = lengths[order[index]]
        row = tf.reduce_min(tf.where(used + length <= widths[:, None], tf.range(count), count), 1)
        chosen = tf.one_hot(row, count, dtype=tf.int32)
        start = row * widths + tf.reduce_sum(used * chosen, 1)
        return index + 1, used + length * chosen, tf.where(tf.range(count) == order[index], start[:, None], starts)

    zeros = tf.zeros([len(_EXTRA_WIDTHS), count], tf.int32)
    _, used, starts = tf.while_loop(lambda index, *_: index < count, place, (tf.constant(0), zeros, zeros))
    heights = tf.math.count_nonzero(used, 1, dtype=tf.int32)
    best = tf.argmin(heights * widths, output_type=tf.int32)
    places = tf.raw_ops.RaggedRange(starts=starts[best], limits=starts[best] + lengths, deltas=1).rt_dense_values
    flat = tf.tensor_scatter_nd_update(tf.fill([heights[best] * widths[best]], pad), places[:, None], ids)
    return tf.reshape(flat, [heights[best], widths[best]]), starts[best]
