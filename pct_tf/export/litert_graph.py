"""A transformer as a LiteRT model: a signature for each shape of input. Only its word embeddings are in 8 bits."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from pct_tf.cloze.transformer import TransformerModel
from pct_tf.devices.aborts import explaining_abort
from pct_tf.errors import InputError
from pct_tf.models.dropout import Dropout
from pct_tf.models.int8_table import Int8Table


def convert(model: TransformerModel, shapes: Sequence[dict[str, Any]], scratch: Path) -> bytes:
    """Each signature takes `input_ids` [rows, width] and `slots` [slots], and gives `logits` [slots, labels]."""
    if getattr(model, "has_words_by_language", False):
        raise InputError(
            "a LiteRT model is not told a pair's language, which these label words need. Export a SavedModel."
        )
    module = tf.Module()
    module.words = Int8Table(model.network.word_embeddings)
    module.others = [each for each in model.stored_weights().values() if each is not model.network.word_embeddings]

    @tf.function(autograph=False)
    def answer(input_ids: tf.Tensor, slots: tf.Tensor) -> dict[str, tf.Tensor]:
        with model.computing_in(tf.float32, fuse=False, words=module.words):
            return {"logits": model.label_logits({"input_ids": input_ids, "slots": slots[None]}, Dropout())}

    signatures = {
        shape["name"]: answer.get_concrete_function(
            tf.TensorSpec([shape["rows"], shape["width"]], tf.int32), tf.TensorSpec([shape["slots"]], tf.int32)
        )
        for shape in shapes
    }
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
        try:
            with explaining_abort("error: the process ended in LiteRT's converter. Is memory short?", hold_stderr=True):
                return tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures)).convert()
        except ConverterError as error:
            lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))) or "one of its ops"
            raise InputError(f"LiteRT cannot run this model: it lacks {lacking}. Export a SavedModel.") from error
