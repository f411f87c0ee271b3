"""A word-vector classifier's table and weights: from the settings for a new run, or from disk. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pct_tf.errors import InputError, option
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.word_vectors.vector_table import FIRST_WORD_ROW, VectorTable, read_table

FORMAT_VERSION = 1
WORDS, WEIGHTS = "words.json", "model.safetensors"
_FIX = "Copy the run folder again, or train it again."


@dataclass(frozen=True)
class Stored:
    table: VectorTable
    weights: dict[str, np.ndarray]
    # The settings that it was made with. The folder of vectors is never read again.
    vectors: str | None
    hidden_size: int


def write(folder: Path, model: Stored) -> None:
    record = {"vectors": model.vectors, "hidden_size": model.hidden_size, "words": model.table.words}
    write_json(folder / WORDS, {"format_version": FORMAT_VERSION, **record})
    save_file({"table": model.table.matrix, **model.weights}, folder / WEIGHTS)


def read(folder: Path) -> Stored:
    record = read_versioned_json(folder / WORDS, FORMAT_VERSION)
    try:
        weights = load_file(folder / WEIGHTS)
        table = VectorTable(by_language(record["words"]), weights.pop("table"))
        model = Stored(table, weights, record["vectors"], record["hidden_size"])
    except (KeyError, OSError, SafetensorError) as error:
        raise InputError(f"the model in {folder} is damaged ({error}). {_FIX}") from error
    if len(table.matrix) != FIRST_WORD_ROW + sum(map(len, table.words.values())):
        raise InputError(f"{folder / WORDS} does not list the words of {WEIGHTS}. {_FIX}")
    return model


def weight(weights: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in weights or weights[name].shape != shape:
        raise InputError(f"the run's {WEIGHTS} has no weight {name} of shape {shape}. {_FIX}")
    return weights[name]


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
    model = read(trained)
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
