"""A transformer, less its word embeddings, as a LiteRT model in float32: a signature for each shape of input."""

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from pct_tf.backbone.transformer_model import TransformerModel
from pct_tf.deploy.embedding_tables import GivenRows
from pct_tf.documents.searching_predictor import search_states
from pct_tf.errors import InputError
from pct_tf.own_task.fitted_head import logits_and_answers
from pct_tf.training.aborts import explaining_abort
from pct_tf.training.dropout import Dropout
from pct_tf.training.runtime import release_freed_memory


def save_graph(model: TransformerModel, shapes: Sequence[dict[str, Any]], searches: bool, folder: str) -> list[str]:
    """Write a SavedModel for the converter, and name its signatures.

    Each takes `input_ids`, their `embedded` rows and `slots`, and gives `logits_and_answers` as `logits`.
    If the model `searches`, `states` takes the first shape's rows through the search's layers, and
    `states_of_a_row` one of them.
    """
    if getattr(model, "has_words_by_language", False):
        raise InputError(
            "a LiteRT model is not told a pair's language, which these label words need. Export a SavedModel."
        )
    table, module = model.stock_encoder.word_embeddings, tf.Module()
    module.weights = [each for each in model.stored_weights().values() if each is not table]

    @tf.function(autograph=False)
    def run(input_ids: tf.Tensor, embedded: tf.Tensor, slots: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        with model.computing_in(tf.float32, words=GivenRows(table, input_ids, embedded)):
            if slots is None:
                return {"states": search_states(model, {"input_ids": input_ids}, Dropout())}
            return {"logits": logits_and_answers(model, {"input_ids": input_ids, "slots": slots[None]}, Dropout())}

    def specs(shape: dict[str, Any]) -> list[tf.TensorSpec]:
        size = [shape["rows"], shape["width"]]
        return [tf.TensorSpec(size, tf.int32), tf.TensorSpec([*size, table.shape[1]])]

    signatures = {
        shape["name"]: run.get_concrete_function(*specs(shape), tf.TensorSpec([shape["slots"]], tf.int32))
        for shape in shapes
    }
    for name, rows in (("states", shapes[0]["rows"]), ("states_of_a_row", 1)) if searches else ():
        signatures[name] = run.get_concrete_function(*specs(shapes[0] | {"rows": rows}))
    tf.saved_model.save(module, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    return list(signatures)


def convert(folder: str, signatures: list[str]) -> bytes:
    try:
        with explaining_abort("error: the process ended in LiteRT's converter. Is memory short?", hold_stderr=True):
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, signatures)
            # It has loaded the model to list the signatures, and reads the folder again to convert them.
            converter._trackable_obj = None
            release_freed_memory()
            # Each of these two steps would write the whole file again in memory, as `quantize` does next anyway.
            converter.exclude_conversion_metadata = True
            converter._optimize_tflite_model = lambda model, *_, **__: model
            return converter.convert()
    except ConverterError as error:
        lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))) or "one of its ops"
        raise InputError(f"LiteRT cannot run this model: it lacks {lacking}. Export a SavedModel.") from error
