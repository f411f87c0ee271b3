"""Dropout that holds no random state: each draw is a function of the seed, the step and the place in the model."""

import tensorflow as tf

_SITES = 4096
_LEVELS = 2**16


class Dropout:
    """The dropout of one forward pass. With no seed, as in prediction, it does nothing."""

    def __init__(self, rate: float = 0.0, seed: tf.Tensor | None = None, short_draws: bool = False) -> None:
        """`seed` is two int64. `short_draws` spends 16 random bits a unit, not 32, which saves time on a CPU."""
        self.rate = rate if seed is not None else 0.0
        self._seed = seed
        self._short_draws = short_draws
        self._site = 0

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        return drop(values, self.keep(tf.shape(values)), self.rate)

    def keep(self, shape: tf.Tensor) -> tf.Tensor | None:
        """A fresh mask of the units that stay, or None when all do."""
        if self._seed is None or not self.rate:
            return None
        self._site += 1
        seed = tf.stack([self._seed[0], self._seed[1] * _SITES + self._site])
        if not self._short_draws:
            return tf.random.stateless_uniform(shape, seed) >= self.rate
        count = tf.reduce_prod(shape)
        words = tf.random.stateless_uniform([(count + 1) // 2], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:count], shape)
        return draws >= min(round(self.rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2


def drop(values: tf.Tensor, keep: tf.Tensor | None, rate: float) -> tf.Tensor:
    return values if keep is None else values * (tf.cast(keep, values.dtype) * (1 / (1 - rate)))
