"""A trained classifier on disk: its words as JSON, and its vector table and weights as safetensors. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pct_tf.errors import InputError
from pct_tf.lexical.table import FIRST_WORD_ROW, VectorTable
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language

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
