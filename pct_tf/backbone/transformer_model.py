"""What PCT and the fine-tuning baseline share: they hold a backbone, choose its encoder, and store their weights."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras as keras
from safetensors.numpy import save_file

from pct_tf.backbone.architectures import ARCHITECTURES, DEBERTA_V2
from pct_tf.backbone.encoder import Encoded, Encoder
from pct_tf.backbone.fast_deberta import FastDeberta
from pct_tf.backbone.fast_encoder import FastEncoder, fast_obstacle
from pct_tf.backbone.kernels import StandIn, cpu_only
from pct_tf.backbone.pretrained import CONFIG, WEIGHTS, Pretrained, check_config
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.backbone.weights import by_torch_name, read_weight, torch_weights
from pct_tf.errors import InputError
from pct_tf.storage import write_json
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import PairModel, Tensors


class TransformerModel(PairModel):
    """A micro-batch holds `input_ids` [rows, width], and in `slots` [views, pairs] where each answer is read."""

    # A run sets this, since no user's code can reach the backbone after the model is built.
    may_be_fast = False
    # If set, training steps compute in this type.
    training_precision: tf.DType | None = None
    # A class attribute, so that Keras does not count its variables among the weights.
    _stand_in: StandIn | None = None

    def __init__(
        self,
        backbone: Any,
        *,
        freeze_embeddings: bool = False,
        dropout: float | None = None,
        precision: str = "float32",
        seed: int = 1,
        **kwargs: Any,
    ) -> None:
        """`backbone` is a stock transformers model. By default the rate of `dropout` is that of its config."""
        super().__init__(backbone.config.hidden_dropout_prob if dropout is None else dropout, seed, **kwargs)
        check_config(backbone.config.to_dict(), "the backbone")
        if not backbone.built:
            backbone.build(None)
        self.backbone = backbone
        self.architecture = ARCHITECTURES[backbone.config.model_type]
        loaded = getattr(backbone, "as_loaded", None)
        self.special = loaded.special if loaded else self.architecture.usual_ids
        object.__setattr__(self, "_as_loaded", loaded.weights if loaded else by_torch_name(backbone.weights))
        self.precision = tf.as_dtype(precision)
        # On an accelerator, fusing is left to the compiler of the whole step.
        self.fuse = cpu_only() and tf.test.is_built_with_xla() and precision != "float16"
        self.stock_encoder.main_layer.embeddings.trainable = not freeze_embeddings

    @property
    def stock_encoder(self) -> Encoder:
        return Encoder(self.backbone, self.special, self.precision, self.training_precision or self.precision)

    @property
    def encoder(self) -> Encoder:
        """The backbone's own layers or, where that is known to give the same answers, the fast encoder."""
        if not self.may_be_fast or fast_obstacle(self.backbone):
            return self.stock_encoder
        kind = FastDeberta if self.architecture is DEBERTA_V2 else FastEncoder
        return kind(**vars(self.stock_encoder), fuse=self.fuse, stand_in=self._stand_in)

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        """Compute the label logits of the original questions, [pairs, labels], and the states behind them."""
        raise NotImplementedError

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        return self.answer(part, dropout)[0]

    def slot_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """Compute the last layer's state at the mask of each original question. [pairs, hidden]"""
        return tf.cast(self.answer(part, dropout)[1].last, tf.float32)

    def freeze_layers(self, share: float) -> None:
        """Leave the lowest layers as they are. They then compute as in prediction, with no dropout."""
        layers = self.stock_encoder.main_layer.encoder.layer
        for layer in layers[: int(share * len(layers))]:
            layer.trainable = False

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        main_layer, frozen = self.stock_encoder.main_layer, []
        if self.architecture is DEBERTA_V2 and not main_layer.embeddings.trainable:
            # The embeddings of distances freeze with the others, though DeBERTa keeps them elsewhere.
            frozen = [main_layer.encoder.rel_embeddings, *main_layer.encoder.LayerNorm.weights]
        return [weight for weight in super().trainable_weights if all(weight is not other for other in frozen)]

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        """The layers that this package adds to the backbone."""
        raise NotImplementedError

    @property
    def fitted_variables(self) -> list[tf.Variable]:
        # Keras counts the metrics' variables among the weights.
        others = {*map(id, self._as_loaded.values()), *(id(each) for metric in self.metrics for each in metric.weights)}
        added = [weight for layer in self.added_layers for weight in layer.non_trainable_weights]
        return list({id(each): each for each in added + self.non_trainable_weights if id(each) not in others}.values())

    def stored_weights(self) -> dict[str, tf.Variable]:
        """Name every weight as a run stores it. Those that a user's subclass adds are `method.0` and so on."""
        named = self._as_loaded | by_torch_name(weight for layer in self.added_layers for weight in layer.weights)
        known = set(map(id, named.values()))
        others = [weight for weight in self.trainable_weights + self.fitted_variables if id(weight) not in known]
        return named | {f"method.{index}": weight for index, weight in enumerate(others)}

    def write_checkpoint(self, folder: Path, config: dict[str, Any], tokenizer: Tokenizer) -> None:
        """Write the files of a pretrained model, with the weights that this model adds to its backbone."""
        save_file(torch_weights(self.stored_weights()), folder / WEIGHTS, metadata={"format": "pt"})
        write_json(folder / CONFIG, config)
        tokenizer.save(folder)

    def load_added_weights(self, stored: Pretrained) -> None:
        """Fill the weights that this model adds to its backbone, which was made with its stored values."""
        weights = self.stored_weights()
        for key in weights.keys() - self._as_loaded.keys():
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
        return self.computing_in(self.precision)

    @contextmanager
    def computing_in(self, precision: tf.DType, words: StandIn | None = None) -> Iterator[None]:
        """Trace in this precision, with no XLA kernels. `words` stands in for the fast encoder's embedding table."""
        saved = self.fuse, self.precision, self._stand_in
        self.fuse, self.precision, self._stand_in = False, precision, words
        try:
            yield
        finally:
            self.fuse, self.precision, self._stand_in = saved
