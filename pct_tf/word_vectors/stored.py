"""A word-vector classifier's table and weights: from the settings for a new run, or from disk. No TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.errors import InputError, option
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.word_vectors.piece_table import PieceTable, locate_pieces, make_piece_table
from pct_tf.word_vectors.vector_table import FIRST_WORD_ROW, VectorTable, read_table

# Version 2 may hold a table of pieces, with their tokenizer, in place of words.
FORMAT_VERSION = 2
WORDS, WEIGHTS = "words.json", "model.safetensors"
_FIX = "Copy the run folder again, or train it again."

Table = VectorTable | PieceTable


@dataclass(frozen=True)
class Stored:
    table: Table
    weights: dict[str, np.ndarray]
    # The settings that it was made with. The folder of vectors is never read again.
    vectors: str | None
    hidden_size: int


def write(folder: Path, model: Stored) -> None:
    table, record = (
        model.table,
        {"format_version": FORMAT_VERSION, "vectors": model.vectors, "hidden_size": model.hidden_size},
    )
    if isinstance(table, PieceTable):
        table.tokenizer.save(folder)
        write_json(folder / WORDS, {**record, "tokenizer": table.tokenizer_type})
    else:
        write_json(folder / WORDS, {**record, "words": table.words})
    save_file(
        {"table": table.levels if isinstance(table, PieceTable) else table.matrix, **model.weights}, folder / WEIGHTS
    )


def read(folder: Path) -> Stored:
    record = read_versioned_json(folder / WORDS, FORMAT_VERSION)
    try:
        weights = load_file(folder / WEIGHTS)
        rows = weights.pop("table")
        table: Table
        if kind := record.get("tokenizer"):
            table = PieceTable(load_tokenizer(folder, {"model_type": kind, "vocab_size": len(rows)}), kind, rows)
        else:
            table = VectorTable(by_language(record["words"]), rows)
            if len(rows) != FIRST_WORD_ROW + sum(map(len, table.words.values())):
                raise InputError(f"{folder / WORDS} does not list the words of {WEIGHTS}. {_FIX}")
        return Stored(table, weights, record["vectors"], record["hidden_size"])
    except (KeyError, OSError, SafetensorError) as error:
        raise InputError(f"the model in {folder} is damaged ({error}). {_FIX}") from error


def weight(weights: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in weights or weights[name].shape != shape:
        raise InputError(f"the run's {WEIGHTS} has no weight {name} of shape {shape}. {_FIX}")
    return weights[name]


def find_table(
    task: Task, settings: Settings, trained: Path | None
) -> tuple[Callable[[], Table], dict[str, np.ndarray] | None]:
    """Check the table's source, and give a function that makes the table, with any trained weights."""
    if settings.precision != "float32":
        raise InputError(
            f"the method {settings.method.name} computes in float32 only. Leave out {option('precision')}."
        )
    if trained is None and settings.vectors is None:
        return partial(make_piece_table, *locate_pieces(settings.model)), None
    folder, earlier = Path(settings.vectors or "").expanduser(), read(trained) if trained else None
    if earlier and settings.hidden_size != earlier.hidden_size:
        raise InputError(f"the trained model has {option('hidden_size', earlier.hidden_size)}, which cannot change.")
    if earlier and settings.vectors == earlier.vectors:
        return lambda: earlier.table, earlier.weights
    table, source = read_table(folder, task.source_language), task.source_language
    if earlier and not _same_vectors(earlier.table, table, source):
        raise InputError(
            f"the {source} vectors in {folder} are not those that the run was trained with, so its weights do not fit "
            f"them. Leave out {option('vectors')}, or train a new run."
        )
    return lambda: table, earlier.weights if earlier else None


def _same_vectors(old: Table, new: VectorTable, language: str) -> bool:
    """A continued run may bring other languages, if they are aligned to the vectors that its weights were fitted to."""
    if isinstance(old, PieceTable) or language not in new.words or old.words.get(language) != new.words[language]:
        return False
    first, second = old.of_language(language), new.of_language(language)
    return first.shape == second.shape and np.allclose(first, second, atol=1e-4)
