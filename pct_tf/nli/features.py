"""What the read-out knows of a pair, all from one pass through the encoder."""

import tensorflow as tf

from pct_tf.backbone.architecture import Encoded
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.cloze.token_match import question_tokens
from pct_tf.models.pair_model import Tensors
from pct_tf.nli.read_out_fit import match_depths


def pair_features(
    logits: tf.Tensor, encoded: Encoded, part: Tensors, special: SpecialIds, rarity: tf.Tensor
) -> tf.Tensor:
    """[pairs, features]. `rarity` is each id's weight in the token match.

    In order: the model's own logits; each sentence's match with the other, at two depths; the distance between their
    weighted means; the last state at the slot; each sentence's mean state; and the gap between those means.
    """
    slots = part["slots"][0]
    ids, is_text, distance = question_tokens(part["input_ids"], slots, special)
    # The second sentence starts at the separator, or at the mask if that comes first.
    divides = (ids == special.end) | ((distance == 0) & (ids != special.start))
    is_second = tf.cumsum(tf.cast(divides, tf.int32), axis=1) > 0
    # A list, since with fixed shapes Grappler drops the new axis of a slice like `stacked[:, 0, None]`.
    sides = [is_text & ~is_second, is_text & is_second]
    members = tf.cast(tf.stack(sides, 1), tf.float32)  # [pairs, 2, width]
    rare = members * tf.gather(rarity, tf.maximum(ids, 0))[:, None]
    weights = _shares(rare)

    scores = []
    for depth in match_depths(len(encoded.by_depth)):
        # These lie in the layers that stay frozen, so no gradient is sent to them.
        states = tf.gather(tf.stop_gradient(encoded.by_depth[depth]), slots // tf.shape(ids)[1])
        states = tf.cast(states, tf.float32)  # [pairs, width, hidden]
        # Centring removes most of what marks the pair's language.
        centred = states - _shares(tf.reduce_sum(members, 1, keepdims=True)) @ states
        units = tf.math.l2_normalize(centred, -1)
        cosines = tf.matmul(units, units, transpose_b=True)
        for own, other in ((1, 0), (0, 1)):
            best = tf.reduce_max(tf.where(sides[other][:, None], cosines, -1.0), -1)
            scores.append(tf.reduce_sum(best * weights[:, own], 1))

    first, second = tf.unstack(weights @ centred, num=2, axis=1)
    mean_square = tf.reduce_sum(_shares(tf.reduce_sum(rare, 1)) * tf.reduce_sum(tf.square(centred), -1), 1)
    scores.append(tf.sqrt(tf.math.divide_no_nan(tf.reduce_sum(tf.square(first - second), 1), mean_square)))
    first, second = tf.unstack(_shares(members) @ states, num=2, axis=1)
    at_slots = tf.cast(encoded.at_slots, tf.float32)
    return tf.concat([logits, tf.stack(scores, 1), at_slots, first, second, tf.abs(first - second)], 1)


def _shares(weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, -1, keepdims=True))
