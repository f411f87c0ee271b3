"""The pieces of a transformer layer, and gathers whose gradient is dense and cheap."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pct_tf.training.dropout import Mask, drop


def cpu_only() -> bool:
    return not (tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("TPU"))


class Fusable:
    """A function of tensors that can run as one XLA kernel, and its gradient as another.

    On a CPU, XLA is quick at element-wise work, and slow at matrix products, so only these pieces
    are compiled. Each computes in float32, since a CPU would widen and round bfloat16 at every operation.
    The gradient recomputes the piece, which is cheaper than keeping its intermediate values.
    """

    def __init__(self, function: Callable[..., tf.Tensor]) -> None:
        def gradient(upstream: tf.Tensor, tensors: list[tf.Tensor], constants: dict[str, Any]) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(tensors)
                output = function(*tensors, **constants)
            return tape.gradient(output, tensors, upstream)

        self._plain = function
        self._forward = tf.function(function, jit_compile=True, autograph=False)
        self._backward = tf.function(gradient, jit_compile=True, autograph=False)

    def __call__(self, *tensors: tf.Tensor, fuse: bool, **constants: Any) -> tf.Tensor:
        if not fuse:
            return self._plain(*tensors, **constants)

        @tf.custom_gradient
        def fused(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
            # Hidden from the tape, which would otherwise make the kernel return every intermediate value.
            hidden = [tf.stop_gradient(tensor) for tensor in inputs]
            return self._forward(*hidden, **constants), lambda upstream: self._backward(upstream, hidden, constants)

        return fused(*(tf.convert_to_tensor(tensor) for tensor in tensors))


def dense(layer: Any, inputs: tf.Tensor) -> tf.Tensor:
    """A Keras Dense layer as one flat matrix product in the inputs' precision, with no activation."""
    flat = tf.reshape(inputs, [-1, inputs.shape[-1]])
    outputs = tf.nn.bias_add(tf.matmul(flat, tf.cast(layer.kernel, inputs.dtype)), tf.cast(layer.bias, inputs.dtype))
    shaped = tf.reshape(outputs, tf.concat([tf.shape(inputs)[:-1], [layer.units]], 0))
    return tf.ensure_shape(shaped, [*inputs.shape[:-1], layer.units])


def layer_norm(values: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, epsilon: float) -> tf.Tensor:
    wide = tf.cast(values, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    normal = centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + epsilon)
    return tf.cast(normal * tf.cast(scale, tf.float32) + tf.cast(shift, tf.float32), values.dtype)


@Fusable
def gelu(values: tf.Tensor) -> tf.Tensor:
    # LiteRT has no kernel for erf, and its converter knows GELU by this order of operations.
    wide = tf.cast(values, tf.float32)
    return tf.cast(wide * 0.5 * (tf.math.erf(wide * math.sqrt(0.5)) + 1.0), values.dtype)


@Fusable
def add_and_norm(
    update: tf.Tensor,
    residual: tf.Tensor,
    scale: tf.Tensor,
    shift: tf.Tensor,
    *,
    mask: Mask | None,
    rate: float,
    epsilon: float,
) -> tf.Tensor:
    summed = drop(tf.cast(update, tf.float32), mask, rate) + tf.cast(residual, tf.float32)
    return tf.cast(layer_norm(summed, scale, shift, epsilon), update.dtype)


def attend(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, *, heads: int, **options: Any) -> tf.Tensor:
    """queries [rows, n, hidden], keys and values [rows, width, hidden] -> as queries. `options` go to the shares."""
    scores = tf.matmul(by_head(queries, heads), by_head(keys, heads), transpose_b=True)
    shares = attention_shares(scores, scale=(queries.shape[-1] // heads) ** -0.5, **options)
    return mix(shares, by_head(values, heads), like=queries)


@Fusable
def attention_shares(
    scores: tf.Tensor, *, scale: float, visible: tf.Tensor, mask: Mask | None, rate: float
) -> tf.Tensor:
    """scores [rows, heads, n, width], visible [rows, n, width] -> each query's softmax, after dropout"""
    wide = tf.cast(scores, tf.float32) * scale + tf.where(visible, 0.0, -1e9)[:, None]
    return tf.cast(drop(tf.nn.softmax(wide), mask, rate), scores.dtype)


def by_head(states: tf.Tensor, heads: int) -> tf.Tensor:
    """[rows, n, hidden] -> [rows, heads, n, hidden / heads]"""
    shape = tf.shape(states)
    return tf.transpose(tf.reshape(states, [shape[0], shape[1], heads, states.shape[-1] // heads]), [0, 2, 1, 3])


def mix(shares: tf.Tensor, values: tf.Tensor, *, like: tf.Tensor) -> tf.Tensor:
    """Weigh each head's values by its shares, and join the heads, in the shape of `like`."""
    mixed = tf.transpose(tf.matmul(shares, values), [0, 2, 1, 3])
    return tf.ensure_shape(tf.reshape(mixed, tf.shape(like)), like.shape)


class StandIn(tf.Module):
    """The base of what an export puts in place of the embedding table."""

    def __init__(self, table: tf.Variable) -> None:
        super().__init__()
        whole = tf.convert_to_tensor(table)
        # In a closure, so that a SavedModel does not hold it.
        self._exact = lambda: whole

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Rows that are known when the graph is made, as those of the label words are, stay exact."""
        if (known := tf.get_static_value(ids)) is not None:
            with tf.init_scope():
                exact = tf.gather(self._exact(), known).numpy()
            return tf.constant(exact)
        return self._look_up(ids)

    def _look_up(self, ids: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


def take(table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather`, with a dense gradient as a TPU needs."""
    if isinstance(table, StandIn):
        return table.rows(indices)

    @tf.custom_gradient
    def gather(table: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        rows = tf.shape(table)[0]
        return tf.gather(table, indices), lambda upstream: tf.math.unsorted_segment_sum(upstream, indices, rows)

    # Read whole: one sparse read of a variable makes TensorFlow copy it on every later read.
    return gather(tf.convert_to_tensor(table))


def tied_lookup(table: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The embeddings of `ids`, and the table again for the output layer. A soft token's negative id reads row 0.

    The looked-up rows' gradient is added in place to the output layer's, so a second table-sized one is never made.
    """
    if isinstance(table, StandIn):
        return table.rows(ids), table
    ids = tf.maximum(ids, 0)

    @tf.custom_gradient
    def lookup(table: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable[..., tf.Tensor]]:
        def gradient(of_rows: tf.Tensor, of_table: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_add(of_table, ids[..., None], of_rows)

        return (tf.gather(table, ids), tf.identity(table)), gradient

    return lookup(tf.convert_to_tensor(table))
