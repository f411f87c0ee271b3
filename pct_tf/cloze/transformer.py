"""What PCT and the fine-tuning baseline share: a backbone, read at one slot of each question."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras as keras
from safetensors.numpy import save_file

from pct_tf.backbone.architecture import Encoded
from pct_tf.backbone.pretrained import ARCHITECTURES, CONFIG, WEIGHTS, Pretrained, check_config
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.backbone.weights import by_torch_name, read_weight, torch_weights
from pct_tf.cloze.fitted_head import FittedHead
from pct_tf.errors import InputError
from pct_tf.models.dropout import Dropout
from pct_tf.models.export_tables import StandIn
from pct_tf.models.kernels import cpu_only
from pct_tf.models.pair_model import PairModel, Tensors
from pct_tf.storage import replacing, write_json


class TransformerModel(PairModel):
    """A part holds `input_ids` [rows, width] and `slots` [views, pairs]: where each question's answer is read."""

    def __init__(self, backbone: Any, *, freeze_embeddings: bool, precision: str, **kwargs: Any) -> None:
        """`backbone` is a stock transformers model, which holds the weights. `network` computes with them."""
        super().__init__(**kwargs)
        check_config(backbone.config.to_dict(), "the backbone")
        self.backbone = backbone
        self.architecture = ARCHITECTURES[backbone.config.model_type]
        special = getattr(backbone, "special_ids", self.architecture.usual_ids)
        self.network = self.architecture.network_class()(backbone, special)
        self.network.train_embeddings(not freeze_embeddings)
        self.precision = tf.as_dtype(precision)
        # A run may put this on top of the model's own answer.
        self.fitted_head: FittedHead | None = None
        # If set, training steps compute in this.
        self.step_precision: tf.DType | None = None
        # On an accelerator, fusing is left to the compiler of the whole step.
        self.fuse = cpu_only() and tf.test.is_built_with_xla() and precision != "float16"

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        """The layers that this class adds to the backbone."""
        raise NotImplementedError

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        """The label logits at the slots of the original questions, [pairs, labels], and the states behind them."""
        raise NotImplementedError

    def slot_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The last layer's state at those slots. [pairs, hidden]"""
        return tf.cast(self.answer(part, dropout)[1].at_slots, tf.float32)

    def head_features(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The input of the fitted head. [pairs, features]"""
        assert self.fitted_head is not None
        return self.fitted_head.features(*self.answer(part, dropout), part)

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        if self.fitted_head is None:
            return self.answer(part, dropout)[0]
        return self.fitted_head.logits(self.head_features(part, dropout))

    def logits_and_answers(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The label logits, and after them those of the labels that the model was first trained on."""
        if (head := self.fitted_head) is None or not head.other_answers:
            return tf.concat([self.label_logits(part, dropout)] * 2, 1)
        features = self.head_features(part, dropout)
        return tf.concat([head.logits(features), features[:, : head.other_answers]], 1)

    def search_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        return self.network.search_states(part["input_ids"], self.precision)

    def batch_gradients(self, batch: Tensors, step: tf.Tensor) -> list[tf.Tensor]:
        with self.computing_in(self.step_precision, fuse=True) if self.step_precision else nullcontext():
            return super().batch_gradients(batch, step)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        frozen = [] if self.network.encoder.embeddings.trainable else self.network.other_embeddings
        return [weight for weight in super().trainable_weights if all(weight is not other for other in frozen)]

    @property
    def fitted_variables(self) -> list[tf.Variable]:
        of_head = [] if self.fitted_head is None else self.fitted_head.non_trainable_weights
        # Keras counts the metrics' variables among the weights.
        others = {id(weight) for owner in (self.backbone, *self.metrics) for weight in owner.weights}
        others |= set(map(id, of_head))
        return [*of_head, *(weight for weight in self.non_trainable_weights if id(weight) not in others)]

    def stored_weights(self) -> dict[str, tf.Variable]:
        """Every weight, by its name in a run. Those that a user's subclass adds are numbered: `method.0` and so on."""
        owners = [owner for owner in (self.backbone, *self.added_layers, self.fitted_head) if owner is not None]
        named = by_torch_name(weight for owner in owners for weight in owner.weights)
        known = set(map(id, named.values()))
        others = [weight for weight in self.trainable_weights + self.fitted_variables if id(weight) not in known]
        return named | {f"method.{index}": weight for index, weight in enumerate(others)}

    def write_checkpoint(self, folder: Path, config: dict[str, Any], tokenizer: Tokenizer) -> None:
        """Write the files of a pretrained model, with the weights that this model adds to its backbone."""
        path = folder / WEIGHTS
        with replacing(path) if path.exists() else nullcontext(path) as target:
            save_file(torch_weights(self.stored_weights()), target, metadata={"format": "pt"})
        write_json(folder / CONFIG, config)
        tokenizer.save(folder)

    def load_added_weights(self, stored: Pretrained) -> None:
        """Fill the weights that this model adds to its backbone, which was made with its stored values."""
        weights = self.stored_weights()
        for key in weights.keys() - by_torch_name(self.backbone.weights).keys():
            values = read_weight(stored, key, weights[key].name) if key in stored.tensors else None
            # A continued run may add a soft prompt or a token match, which then start anew.
            if values is None and not key.startswith("method."):
                continue
            if values is None or values.shape != tuple(weights[key].shape):
                raise InputError(
                    f"{stored.name} has no value of shape {weights[key].shape} for the weight {weights[key].name}. "
                    "Use the model as it was trained."
                )
            weights[key].assign(values)

    def unfused(self) -> AbstractContextManager[None]:
        return self.computing_in(self.precision, fuse=False)

    @contextmanager
    def computing_in(self, precision: tf.DType, fuse: bool, words: StandIn | None = None) -> Iterator[None]:
        """Trace in this precision. In float32 and without `fuse`, any server can run the result."""
        saved = self.fuse, self.precision, self.network
        self.fuse, self.precision, self.network = self.fuse and fuse, precision, replace(self.network, stand_in=words)
        try:
            yield
        finally:
            self.fuse, self.precision, self.network = saved

    def _encode(self, input_ids: tf.Tensor, embedded: tf.Tensor, slots: tf.Tensor, dropout: Dropout) -> Encoded:
        return self.network.encode(input_ids, embedded, tf.reshape(slots, [-1]), dropout, self.precision, self.fuse)
