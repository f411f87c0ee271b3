"""What is particular to DeBERTa in the fast encoder: attention to distances (He et al. 2021, equation 4).

A token knows only how far it is from another, so a question needs no count of positions from its start.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from pct_tf.backbone.architectures import Config, relative_span
from pct_tf.backbone.fast_encoder import FastEncoder, Pass, normalized
from pct_tf.backbone.kernels import Fusable, attention_shares, by_head, dense, mix, take
from pct_tf.backbone.packing import USUAL_WIDTH
from pct_tf.training.pair_model import Tensors


class _Distances(NamedTuple):
    # An embedding for each distance, as a query's column less a key's, from -width to width. [2 * width + 1, hidden]
    embeddings: tf.Tensor
    # Where each row has one query, its column.
    columns: tf.Tensor | None = None


class FastDeberta(FastEncoder):
    def _embed(self, embedded: tf.Tensor, part: Tensors, visible: tf.Tensor, how: Pass) -> tuple[tf.Tensor, Any]:
        input_ids = part["input_ids"]
        stack, width, config = self.main_layer.encoder, tf.shape(input_ids)[1], self.backbone.config.to_dict()
        rows = _embedding_rows(config)
        farthest = len(rows) // 2
        rows = tf.gather(rows, tf.clip_by_value(tf.range(-width, width + 1), -farthest, farthest) + farthest)
        if self.stand_in and input_ids.shape[1] not in (None, USUAL_WIDTH):
            # Adds 0, which LiteRT's converter cannot know. It would store each layer's projections of the constants.
            # That spares a third of the products, and takes 0.15 MB a column, so only the usual width has them.
            rows += tf.minimum(input_ids[0, 0], 0)
        embeddings = how.dropout.for_all_pairs(normalized(stack.LayerNorm, take(stack.rel_embeddings, rows)), rows)
        return normalized(self.main_layer.embeddings.LayerNorm, embedded), _Distances(tf.cast(embeddings, how.dtype))

    def _positions_at(self, positions: Any, columns: tf.Tensor) -> Any:
        return positions._replace(columns=columns)

    def _keys_and_values(self, layer: Any, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return dense(layer.attention.self.key_proj, states), dense(layer.attention.self.value_proj, states)

    def _attend(self, layer: Any, states: tf.Tensor, *memory: tf.Tensor, positions: Any, **options: Any) -> tf.Tensor:
        attention = layer.attention.self
        distances = [dense(each, positions.embeddings) for each in (attention.query_proj, attention.key_proj)]
        queries = dense(attention.query_proj, states)
        if positions.columns is None:
            return _attend_all(queries, *memory, *distances, **options)
        width = tf.shape(memory[0])[1]
        to_each_key = positions.columns[:, None] - tf.range(width) + width
        return _attend_one(queries, *memory, *(take(each, to_each_key) for each in distances), **options)


def _embedding_rows(config: Config) -> list[int]:
    """The embedding's row for each distance from -n to n. Far distances share rows, on a logarithmic scale."""
    span, farthest = relative_span(config)
    half = span // 2 if config.get("position_buckets", -1) > 0 else math.inf

    def bucket(distance: int) -> float:
        if distance <= half:
            return distance
        return math.ceil(math.log(distance / half) / math.log((farthest - 1) / half) * (half - 1)) + half

    longest = config["max_position_embeddings"]
    buckets = [int(math.copysign(bucket(abs(distance)), distance)) for distance in range(-longest, longest + 1)]
    return [min(max(each + span, 0), 2 * span - 1) for each in buckets]


def _attend_all(*tensors: tf.Tensor, heads: int, **options: Any) -> tf.Tensor:
    """Queries, keys and values [rows, width, hidden]; the distances as queries and as keys [2 * width + 1, hidden]."""
    queries, keys, values = (by_head(each, heads) for each in tensors[:3])
    distance_queries, distance_keys = by_head(tensors[3][None, 1:], heads), by_head(tensors[4][None, -2::-1], heads)
    factors = ((queries, keys), (queries, distance_keys), (keys, distance_queries))
    scores = [tf.matmul(first, second, transpose_b=True) for first, second in factors]
    return mix(_shares(*scores, scale=_scale(tensors[0], heads), **options), values, like=tensors[0])


@Fusable
def _shares(of_content: tf.Tensor, to_distance: tf.Tensor, from_distance: tf.Tensor, **options: Any) -> tf.Tensor:
    terms = (of_content, _skewed(to_distance), tf.linalg.matrix_transpose(_skewed(from_distance)))
    first, second, third = (tf.cast(term, tf.float32) for term in terms)
    return tf.cast(attention_shares(first + second + third, fuse=False, **options), of_content.dtype)


def _attend_one(*tensors: tf.Tensor, heads: int, **options: Any) -> tf.Tensor:
    """As `_attend_all`, for queries [n, 1, hidden], with each one's distance to each key [n, width, hidden]."""
    queries, keys, values, distance_queries, distance_keys = (by_head(each, heads) for each in tensors)
    scores = tf.reduce_sum(tf.cast(queries * (keys + distance_keys) + keys * distance_queries, tf.float32), -1)
    shares = attention_shares(scores[:, :, None], scale=_scale(tensors[0], heads), **options)
    return mix(tf.cast(shares, values.dtype), values, like=tensors[0])


def _scale(queries: tf.Tensor, heads: int) -> float:
    return (3 * queries.shape[-1] // heads) ** -0.5


def _skewed(scores: tf.Tensor) -> tf.Tensor:
    """[..., w, 2 * w] -> [..., w, w], where [i, j] is the input's [i, j - i + w - 1]. A gather is slow on a TPU."""
    rows, heads, width = (tf.shape(scores)[axis] for axis in range(3))
    flat = tf.reshape(scores, [rows, heads, 2 * width * width])[:, :, width - 1 : -1]
    return tf.reshape(flat, [rows, heads, width, 2 * width - 1])[:, :, :, :width]
