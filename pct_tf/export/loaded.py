"""A version of an export in memory, with lists in and lists out. A LiteRT one needs no TensorFlow or pandas."""

import hashlib
import threading
from pathlib import Path

from pct_tf.answering.steps import SENTENCEPIECE_FILE, WORDPIECE_FILE
from pct_tf.devices.aborts import explaining_abort
from pct_tf.devices.runtime import start_tensorflow, usable_cores
from pct_tf.errors import InputError, import_extra
from pct_tf.export.folders import GRAPH, LITERT_MODEL, is_litert
from pct_tf.export.manifest import read_manifest
from pct_tf.export.signature_names import INPUTS, OUTPUTS, SIGNATURE, Columns

# A call is a few rows of tokens, which is too little work to share among many threads.
MOST_THREADS = 8


def load_version(path: Path, threads: int | None = None) -> "LoadedModel | LoadedLiteRT":
    return LoadedLiteRT(path, threads) if is_litert(path) else LoadedModel(path)


def litert_digests(path: Path) -> dict[str, str]:
    digests = {}
    for each in filter(Path.is_file, (path / name for name in (LITERT_MODEL, SENTENCEPIECE_FILE, WORDPIECE_FILE))):
        with each.open("rb") as file:
            digests[each.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


class LoadedLiteRT:
    def __init__(self, path: Path, threads: int | None = None) -> None:
        self.manifest = read_manifest(path)
        self.tensor_names = {name: name for name in (*INPUTS, *OUTPUTS)}
        import_extra("ai_edge_litert", "litert")
        way_out = "Copy the export again, or export the run again."
        # LiteRT trusts its file, and a damaged one can end the process.
        if litert_digests(path) != self.manifest.get("sha256"):
            raise InputError(f"{path} cannot be loaded: its files are not those that were exported. {way_out}")
        try:
            # LiteRT logs its search for accelerators, and has no log level. A running server's log is left alone.
            quiet = threading.current_thread() is threading.main_thread()
            with explaining_abort("error: the process ended while LiteRT was loading.", hold_stderr=quiet):
                from pct_tf.export.litert_predict import Model

                self._model = Model(path, threads or min(usable_cores(), MOST_THREADS))
                self._model.predict([("It rains.", "It is wet.", "")])
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} cannot be loaded ({error!r}). {way_out}") from error

    def answer(self, columns: Columns) -> Columns:
        """As `predict`, and whether each pair was `cut`."""
        answers = self._model.predict(list(zip(*(columns[name] for name in INPUTS), strict=True)))
        return {name: [answer[name] for answer in answers] for name in (*OUTPUTS, "cut")}

    def predict(self, columns: Columns) -> Columns:
        return {name: values for name, values in self.answer(columns).items() if name in OUTPUTS}


class LoadedModel:
    """A SavedModel."""

    def __init__(self, path: Path) -> None:
        self.manifest = read_manifest(path)
        start_tensorflow()
        import tensorflow as tf
        from google.protobuf import message
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        try:
            # Kept, since the signature holds its variables only weakly.
            self._module = tf.saved_model.load(str(path))
        except (tf.errors.OpError, message.DecodeError, OSError, IndexError, RuntimeError, ValueError) as error:
            cause = str(error).strip().split("\n")[0]
            raise InputError(f"{path} cannot be loaded ({cause}). Export the run again.") from error
        signature = SavedModel.FromString((path / GRAPH).read_bytes()).meta_graphs[0].signature_def[SIGNATURE]
        self.tensor_names = {name: tensor.name for name, tensor in {**signature.inputs, **signature.outputs}.items()}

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

    # Its graph does not say which pairs were cut.
    answer = predict
