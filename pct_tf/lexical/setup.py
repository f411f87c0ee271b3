"""From settings to a word-vector classifier, checked before TensorFlow is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pct_tf.errors import InputError
from pct_tf.lexical import stored
from pct_tf.lexical.table import VectorTable, read_table
from pct_tf.settings.settings import Settings
from pct_tf.tasks import Task

if TYPE_CHECKING:
    from pct_tf.lexical.classifier import LexicalClassifier


def prepare_lexical(task: Task, settings: Settings, trained: Path | None) -> Callable[[], "LexicalClassifier"]:
    if settings.precision != "float32":
        raise InputError(f"--method {settings.method} computes in float32 only. Leave out --precision.")
    if settings.vectors is None:
        raise InputError(
            f"--method {settings.method} needs --vectors DIR, a folder with {task.source_language}.vec and an aligned "
            "file for each other language. `pct vectors` makes them."
        )
    folder = Path(settings.vectors).expanduser()
    if trained is None:
        table, weights = read_table(folder, task.source_language), None
    else:
        model = stored.read(trained)
        if settings.hidden_size != model.hidden_size:
            raise InputError(f"{trained.parent} has --hidden-size {model.hidden_size}, which cannot change.")
        same = settings.vectors == model.vectors
        table = model.table if same else _replacement(model.table, folder, task.source_language)
        weights = model.weights

    def build() -> "LexicalClassifier":
        from pct_tf.lexical.classifier import LexicalClassifier

        return LexicalClassifier(task, settings, table, weights)

    return build


def _replacement(old: VectorTable, folder: Path, source_language: str) -> VectorTable:
    """A continued run may bring other languages, if they are aligned to the vectors that its weights were fitted to."""
    new = read_table(folder, source_language)
    if old.words.get(source_language) != new.words[source_language] or not _close(
        old.of_language(source_language), new.of_language(source_language)
    ):
        raise InputError(
            f"the {source_language} vectors in {folder} are not those that the run was trained with, so its weights "
            "do not fit them. Leave out --vectors, or train a new run."
        )
    return new


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-4)
