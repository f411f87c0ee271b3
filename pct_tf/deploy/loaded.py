"""A version of an export in memory, with lists in and lists out. A LiteRT one needs no TensorFlow or pandas."""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.deploy.folders import GRAPH, LITERT_MODEL, is_litert
from pct_tf.deploy.manifest import read_manifest
from pct_tf.deploy.signature_names import (
    ANSWERS,
    INPUTS,
    OUTPUTS,
    PREMISE_LANGUAGE,
    SENTENCE_OUTPUTS,
    SIGNATURE,
    TWO_LANGUAGES,
    WHOLE_PAIRS,
    Columns,
)
from pct_tf.deploy.word_table import CODES_FILE, SCALES_FILE
from pct_tf.documents.search import CLAUSES_FILE
from pct_tf.errors import InputError, import_extra
from pct_tf.tasks.processing import SENTENCEPIECE_FILE, WORDPIECE_FILE, plain_premise
from pct_tf.training.aborts import explaining_abort
from pct_tf.training.runtime import start_tensorflow, usable_cores

# A call is a few rows of tokens, which is too little work to share among many threads.
MOST_THREADS = 8
_CHECKED = (LITERT_MODEL, CODES_FILE, SCALES_FILE, SENTENCEPIECE_FILE, WORDPIECE_FILE, CLAUSES_FILE)


def load_version(path: Path, threads: int | None = None, serves: bool = False) -> "LoadedModel | LoadedLiteRT":
    """Beside INPUTS, the columns of its `predict` may hold `question`, `whole` and `premise_language`."""
    if not is_litert(path):
        return LoadedModel(path)
    with ExitStack() as stack:
        copy = None
        # A server reads a copy that no name leads to, so that nothing can change under it. A container may have no
        # folder to write to.
        with suppress(OSError):
            if serves:
                copy = shutil.copytree(path, Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name))
        return LoadedLiteRT(path, threads, copy)


def litert_digests(path: Path) -> dict[str, str]:
    digests = {}
    for each in filter(Path.is_file, (path / name for name in _CHECKED)):
        with each.open("rb") as file:
            digests[each.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


class LoadedLiteRT:
    def __init__(self, path: Path, threads: int | None = None, copy: Path | None = None) -> None:
        self.manifest = read_manifest(path)
        self.tensor_names = {name: name for name in (*INPUTS, *OUTPUTS[:-1])}
        import_extra("ai_edge_litert", "litert")
        way_out = "Copy the export again, or export the run again."
        # LiteRT trusts its file, and a damaged one can end the process.
        if litert_digests(copy or path) != self.manifest.get("sha256"):
            raise InputError(f"{path} cannot be loaded: its files are not those that were exported. {way_out}")
        try:
            # LiteRT logs its search for accelerators, and has no log level. A running server's log is left alone.
            quiet = threading.current_thread() is threading.main_thread()
            with explaining_abort("error: the process ended while LiteRT was loading.", hold_stderr=quiet):
                from pct_tf.deploy.litert_predict import Model

                self._model = Model(copy or path, threads or min(usable_cores(), MOST_THREADS), mapped=bool(copy))
                self._model.predict([("It rains.", "It is wet.", "")])
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} cannot be loaded ({error!r}). {way_out}") from error

    def predict(self, columns: Columns, step: Callable[[], object] = int) -> Columns:
        count = len(columns["premise"])
        further = columns.get("question", [""] * count), columns.get("whole", [False] * count)
        answers = self._model.predict(list(zip(*(columns[name] for name in INPUTS), *further, strict=True)), step)
        return {name: [answer[name] for answer in answers] for name in OUTPUTS}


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

    def predict(self, columns: Columns, step: Callable[[], object] = int) -> Columns:
        """Give the outputs that this version has, with no filling among the passages and sentences."""
        import tensorflow as tf

        signatures, name = self._module.signatures, SIGNATURE
        if ANSWERS not in signatures:
            columns = columns | {"premise": list(map(plain_premise, columns["premise"]))}
        for other, column in ((TWO_LANGUAGES, PREMISE_LANGUAGE), (ANSWERS, "question"), (WHOLE_PAIRS, "whole")):
            name = other if other in signatures and any(columns.get(column, ())) else name
        try:
            inputs = {
                each: tf.constant(columns[each], tf.string) for each in signatures[name].structured_input_signature[1]
            }
            outputs = {each: values.numpy() for each, values in signatures[name](**inputs).items()}
        except tf.errors.InvalidArgumentError as error:
            # The graph refuses input by assertions, whose messages TensorFlow buries in a stack trace.
            if not (refusal := error.message.partition("assertion failed: [")[2]):
                raise
            raise InputError(refusal.partition("]")[0] + ".") from error
        as_lists = {
            "label": lambda values: [label.decode() for label in values],
            "probabilities": _rounded,
            "cut": lambda values: values.tolist(),
            "passages": lambda values: list(map(_spans, values)),
            "sentences": lambda values: list(map(_sentences, values, *(outputs[each] for each in SENTENCE_OUTPUTS))),
        }
        return {each: as_lists[each](outputs[each]) for each in OUTPUTS if each in outputs}


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(float).round(7).tolist()


def _spans(padded: np.ndarray) -> list[list[int]]:
    return padded[padded[:, 0] >= 0].tolist()


def _sentences(spans: np.ndarray, *outputs: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "span": span,
            "label": label.decode() or None,
            "probabilities": _rounded(probabilities) if label else None,
            "passages": _spans(passages),
        }
        for span, label, probabilities, passages in zip(_spans(spans), *outputs, strict=False)
    ]
