"""What a saved PCTModel needs beside its weights to ask its questions again, as JSON. No TensorFlow."""

import base64
import tempfile
import tomllib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.backbone.architectures import ARCHITECTURES
from pct_tf.backbone.pretrained import Pretrained, load_tokenizer
from pct_tf.errors import InputError
from pct_tf.pct.questions import TransformerSetup
from pct_tf.storage import read_versioned_json
from pct_tf.tasks.task_file import load_task, task_to_toml

FORMAT_VERSION = 1
# Its name in a folder that `save_pretrained` wrote.
FILE = "pct_model.json"


def describe_setup(setup: TransformerSetup, trained_pairs: np.ndarray) -> dict[str, Any]:
    """`trained_pairs` holds a hash of each training pair."""
    model = setup.settings.model
    return {
        "model": Path(model).resolve().name if Path(model).exists() else model,
        "task": task_to_toml(setup.task),
        "prompt": setup.settings.prompt,
        "max_length": setup.settings.max_length,
        "trained_pairs": base64.b64encode(trained_pairs.astype("<u8").tobytes()).decode(),
    }


def read_setup(description: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the values of `describe_setup` back into objects."""
    return {
        **description,
        "task": load_task(tomllib.loads(description["task"])),
        "trained_pairs": np.frombuffer(base64.b64decode(description["trained_pairs"]), "<u8"),
    }


def read_saved(model: str | Path) -> dict[str, Any]:
    """Read the description in a folder that `save_pretrained` wrote. Any other model has an empty one."""
    path = Path(model, FILE)
    return read_setup(read_versioned_json(path, FORMAT_VERSION, "Save the model again.")) if path.is_file() else {}


def check_save_folder(folder: Path) -> None:
    if folder.exists() and not (folder / FILE).is_file() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(
            f"{folder} holds something that `save_pretrained` did not write. Choose a new or empty folder."
        )


def tokenizer_files(setup: TransformerSetup) -> dict[str, str]:
    """The tokenizer's files in base64, so that a .keras file stands alone."""
    return {name: base64.b64encode(content).decode() for name, content in setup.pretrained.tokenizer.files().items()}


def without_weights(name: str, config: dict[str, Any], files: Mapping[str, str]) -> Pretrained:
    """Make a checkpoint of a config and of `tokenizer_files`. Its weights come from elsewhere."""
    architecture = ARCHITECTURES[config["model_type"]]
    with tempfile.TemporaryDirectory() as folder:
        for file, content in files.items():
            Path(folder, Path(file).name).write_bytes(base64.b64decode(content))
        tokenizer = load_tokenizer(folder, config)
    return Pretrained(name, config, architecture, tokenizer, tensors={})


def ignore_deprecated_attribute() -> None:
    """Keras reads every attribute of the backbone when it saves or loads a model, and transformers warns of one."""
    warnings.filterwarnings("ignore", "`seed_generator` is deprecated")
