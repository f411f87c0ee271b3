"""From settings to a word-vector classifier, checked before TensorFlow is loaded."""

from pathlib import Path

import numpy as np

from pct_tf.errors import InputError, option
from pct_tf.lexical import stored
from pct_tf.lexical.table import VectorTable, read_table
from pct_tf.settings.settings import Settings
from pct_tf.tasks import Task


def read_table_and_weights(
    task: Task, settings: Settings, trained: Path | None
) -> tuple[VectorTable, dict[str, np.ndarray] | None]:
    if settings.precision != "float32":
        raise InputError(
            f"the method {settings.method.name} computes in float32 only. Leave out {option('precision')}."
        )
    if settings.vectors is None:
        raise InputError(
            f"the method {settings.method.name} needs {option('vectors', 'DIR')}, a folder with "
            f"{task.source_language}.vec and an aligned file for each other language. `pct vectors` makes them."
        )
    folder = Path(settings.vectors).expanduser()
    if trained is None:
        return read_table(folder, task.source_language), None
    model = stored.read(trained)
    if settings.hidden_size != model.hidden_size:
        raise InputError(f"{trained.parent} has {option('hidden_size', model.hidden_size)}, which cannot change.")
    same = settings.vectors == model.vectors
    return model.table if same else _replacement(model.table, folder, task.source_language), model.weights


def _replacement(old: VectorTable, folder: Path, source_language: str) -> VectorTable:
    """A continued run may bring other languages, if they are aligned to the vectors that its weights were fitted to."""
    new = read_table(folder, source_language)
    if old.words.get(source_language) != new.words[source_language] or not _close(
        old.of_language(source_language), new.of_language(source_language)
    ):
        raise InputError(
            f"the {source_language} vectors in {folder} are not those that the run was trained with, so its weights "
            f"do not fit them. Leave out {option('vectors')}, or train a new run."
        )
    return new


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-4)
