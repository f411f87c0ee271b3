"""`sentencepiece_encoder` in TensorFlow ops."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text


class GraphEncoder(tf.Module):
    def __init__(self, model: bytes, tokens: Mapping[str, Any], piece_count: int) -> None:
        """`piece_count` leaves out the pieces of added tokens, which come last."""
        super().__init__()
        self.sentencepiece = tensorflow_text.SentencepieceTokenizer(model)
        other_ids, self._rewrites = tokens["other_ids"], tuple(tokens["rewrites"])
        self._ids = np.arange(piece_count + len(other_ids), dtype=np.int32) + tokens["offset"]
        self._ids[list(other_ids)] = list(other_ids.values())

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        for pattern, replacement in self._rewrites:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        pieces = self.sentencepiece.tokenize(texts)
        return pieces.with_flat_values(tf.gather(self._ids, pieces.flat_values))
