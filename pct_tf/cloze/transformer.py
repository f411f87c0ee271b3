"""What PCT and the fine-tuning baseline share: XLM-R, read at one slot of each question."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from pct_tf.backbone.encoder import Encoded, Encoder
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import cpu_only
from pct_tf.models.pair_model import PairModel, Tensors


class TransformerModel(PairModel):
    """A part holds `input_ids` [rows, width] and `slots` [views, pairs]: where each question's answer is read."""

    def __init__(self, backbone: Any, *, freeze_embeddings: bool, precision: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.precision = tf.as_dtype(precision)
        # On an accelerator, fusing is left to the compiler of the whole step.
        self.fuse = cpu_only() and tf.test.is_built_with_xla() and precision == "float32"
        backbone.roberta.embeddings.trainable = not freeze_embeddings

    def slot_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The last layer's state at the slots of the original questions. [pairs, hidden]"""
        raise NotImplementedError

    @contextmanager
    def portable(self) -> Iterator[None]:
        """Trace in float32 and with no XLA, as any server can run it."""
        saved, (self.fuse, self.precision) = (self.fuse, self.precision), (False, tf.float32)
        try:
            yield
        finally:
            self.fuse, self.precision = saved

    def _encode(self, input_ids: tf.Tensor, words: tf.Tensor, slots: tf.Tensor, dropout: Dropout) -> Encoded:
        encoder = Encoder(self.backbone.roberta, dropout, self.precision, self.fuse)
        return encoder(input_ids, words, tf.reshape(slots, [-1]))
