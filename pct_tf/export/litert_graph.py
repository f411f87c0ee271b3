"""A transformer as a LiteRT model: a signature for each width of row, with its matrices in 8 bits."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.lite.tools import flatbuffer_utils

from pct_tf.cloze.transformer import TransformerModel
from pct_tf.devices.aborts import explaining_abort
from pct_tf.errors import InputError
from pct_tf.models.dropout import Dropout
from pct_tf.models.int8_table import Int8Table, in_eight_bits

# The version of FULLY_CONNECTED that has a scale for each row of its weights.
_SCALE_FOR_EACH_ROW = 12


def convert(model: TransformerModel, shapes: Sequence[dict[str, Any]], scratch: Path) -> bytes:
    """Each signature takes `input_ids` [1, width] and `slots` [slots], and gives `logits` [slots, labels]."""
    module = tf.Module()
    module.words = Int8Table(model.network.word_embeddings)
    module.others = [each for each in model.stored_weights().values() if each is not model.network.word_embeddings]

    @tf.function(autograph=False)
    def answer(input_ids: tf.Tensor, slots: tf.Tensor) -> dict[str, tf.Tensor]:
        with model.computing_in(tf.float32, fuse=False, words=module.words):
            return {"logits": model.label_logits({"input_ids": input_ids, "slots": slots[None]}, Dropout())}

    signatures = {
        shape["name"]: answer.get_concrete_function(
            tf.TensorSpec([1, shape["width"]], tf.int32), tf.TensorSpec([shape["slots"]], tf.int32)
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


def quantize(content: bytes, hidden: int) -> bytes:
    """Store the dense layers in 8 bits. LiteRT then rounds each token's input to 8 bits too, on a scale of its own.

    The converter's own option would also round every table of 1,024 numbers or more, each on a single scale: the
    positions, the steps of the word embeddings, and a read-out.
    """
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    steps: dict[int, np.ndarray] = {}  # by buffer, which the signatures share
    for graph in model.subgraphs:
        for operator in graph.operators:
            code = model.operatorCodes[operator.opcodeIndex]
            if code.builtinCode != schema.BuiltinOperator.FULLY_CONNECTED:
                continue
            weights = graph.tensors[operator.inputs[1]]
            buffer = model.buffers[weights.buffer]
            if buffer.data is None or min(weights.shape) < hidden:
                continue
            if weights.buffer not in steps:
                levels, steps[weights.buffer] = in_eight_bits(buffer.data.view(np.float32).reshape(weights.shape))
                buffer.data = levels.ravel().view(np.uint8)
            weights.type, weights.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
            weights.quantization.scale = steps[weights.buffer].ravel()
            weights.quantization.zeroPoint = np.zeros(weights.shape[0], np.int64)
            operator.builtinOptions.asymmetricQuantizeInputs, code.version = True, _SCALE_FOR_EACH_ROW
    return flatbuffer_utils.convert_object_to_bytearray(model)
