"""An exported SavedModel in memory, with lists in and lists out."""

from pathlib import Path
from typing import Any

from pct_tf.devices.runtime import start_tensorflow
from pct_tf.errors import InputError
from pct_tf.export.folders import EXTRA_ASSETS, GRAPH
from pct_tf.export.manifest import FORMAT_VERSION, MANIFEST
from pct_tf.export.signature_names import INPUTS, SIGNATURE, Columns
from pct_tf.storage import read_versioned_json


class LoadedModel:
    """`path` is one version's folder."""

    def __init__(self, path: Path) -> None:
        if not (path / EXTRA_ASSETS / MANIFEST).is_file():
            raise InputError(f"{path} has no {EXTRA_ASSETS}/{MANIFEST}, so `pct export` did not write it.")
        read_versioned_json(path / EXTRA_ASSETS / MANIFEST, FORMAT_VERSION)
        start_tensorflow()
        import tensorflow as tf
        from google.protobuf import json_format, message
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        try:
            # Kept, since the signature holds its variables only weakly.
            self._module = tf.saved_model.load(str(path))
        except (tf.errors.OpError, message.DecodeError, OSError, IndexError, RuntimeError, ValueError) as error:
            cause = str(error).strip().split("\n")[0]
            raise InputError(f"{path} cannot be loaded ({cause}). Export the run again.") from error
        signatures = SavedModel.FromString((path / GRAPH).read_bytes()).meta_graphs[0].signature_def
        self.signature_def: dict[str, Any] = json_format.MessageToDict(
            signatures[SIGNATURE], preserving_proto_field_name=True
        )

    def predict(self, columns: Columns) -> Columns:
        import tensorflow as tf

        try:
            inputs = {name: tf.constant(columns[name], tf.string) for name in INPUTS}
            outputs = self._module.signatures[SIGNATURE](**inputs)
        except tf.errors.InvalidArgumentError as error:
            # The graph refuses input by assertions, whose messages TensorFlow buries in a stack trace.
            if not (refusal := error.message.partition("assertion failed: [")[2]):
                raise
            raise InputError(refusal.partition("]")[0] + ".") from error
        return {
            "label": [label.decode() for label in outputs["label"].numpy()],
            "probabilities": outputs["probabilities"].numpy().astype(float).round(7).tolist(),
        }
