"""Finding and checking a pretrained checkpoint, by hub name or folder. No TensorFlow, so mistakes show at once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pct_tf.backbone.architecture import Architecture
from pct_tf.backbone.hub import find_file, required_file
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.backbone.xlm_roberta import XLM_ROBERTA
from pct_tf.errors import InputError, option
from pct_tf.settings.settings import DEFAULT_MODEL

# By config.json's model_type.
ARCHITECTURES = {"xlm-roberta": XLM_ROBERTA}
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Pretrained:
    name: str
    config: dict[str, Any]
    architecture: Architecture
    tokenizer: Tokenizer
    # For each tensor, its file and shape.
    tensors: dict[str, tuple[Path, tuple[int, ...]]]

    @classmethod
    def locate(cls, name: str | Path) -> "Pretrained":
        """A folder, or a hub name with an optional `@revision`, downloaded unless it is in the cache."""
        name = str(name)
        config = read_config(name)
        architecture = ARCHITECTURES[config["model_type"]]
        tokenizer = Tokenizer(required_file(name, architecture.tokenizer_file), architecture)
        tensors: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for path in _weight_files(name):
            try:
                with safe_open(path, "numpy") as file:
                    keys = file.keys()
                    tensors |= {key: (path, tuple(file.get_slice(key).get_shape())) for key in keys}
            except SafetensorError as error:
                raise InputError(f"{path} is damaged ({error}). Delete it and get it again.") from error
        pretrained = cls(name, config, architecture, tokenizer, tensors)
        pretrained._check_tensors()
        if tokenizer.mask >= config["vocab_size"]:
            raise InputError(f"{name}: the tokenizer has more pieces than the model has embeddings.")
        return pretrained

    def shape(self, key: str) -> tuple[int, ...]:
        return self.tensors[self._stored_name(key)][1]

    def read(self, key: str, rows: slice | None = None) -> np.ndarray:
        import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16

        key = self._stored_name(key)
        # Opened for each tensor, since pages of an open file count as this process's memory.
        with safe_open(self.tensors[key][0], "numpy") as file:
            values = file.get_tensor(key) if rows is None else file.get_slice(key)[rows]
        return values if values.dtype.kind in "iub" else values.astype(np.float32, copy=False)

    def _stored_name(self, key: str) -> str:
        return key if key in self.tensors else self.architecture.tensor_aliases.get(key, key)

    def _check_tensors(self) -> None:
        expected = self.architecture.tensor_shapes(self.config)
        if missing := [key for key in expected if self._stored_name(key) not in self.tensors]:
            only_head = all(key.startswith(self.architecture.lm_head_prefix) for key in missing)
            what = "masked-LM head" if only_head else "weights"
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise InputError(
                f"{self.name} lacks its {what}: {', '.join(missing[:5])}{more}. "
                f"Use a whole {self.architecture.class_prefix}ForMaskedLM checkpoint, such as {DEFAULT_MODEL}."
            )
        for key, shape in expected.items():
            if (found := self.shape(key)) != shape:
                raise InputError(f"{self.name}: {key} has shape {found}, but {CONFIG} calls for {shape}.")


def load_tokenizer(name: str | Path) -> Tokenizer:
    """A model's tokenizer, with no download of its weights."""
    for architecture in ARCHITECTURES.values():
        if path := find_file(str(name), architecture.tokenizer_file):
            return Tokenizer(path, architecture)
    files = " or ".join(architecture.tokenizer_file for architecture in ARCHITECTURES.values())
    raise InputError(f"the model {name} has no {files}.")


def read_config(name: str | Path) -> dict[str, Any]:
    """A model's config.json, if we can run its architecture."""
    try:
        config = json.loads(required_file(str(name), CONFIG).read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"{name}: {CONFIG} is not valid JSON: {error}.") from error
    if (kind := config.get("model_type")) not in ARCHITECTURES:
        known = " or ".join(map(repr, ARCHITECTURES))
        raise InputError(f"{name} is a {kind!r} model. Use one of type {known}, such as {DEFAULT_MODEL}.")
    for key, supported in ARCHITECTURES[kind].required_config.items():
        if config.get(key, supported) != supported:
            raise InputError(f"{name} has {key} = {config[key]!r}, and only {supported!r} is supported.")
    return config


def _weight_files(name: str) -> list[Path]:
    if single := find_file(name, WEIGHTS):
        return [single]
    if index := find_file(name, _INDEX):
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        return [required_file(name, shard) for shard in shards]
    raise InputError(
        f"{name} has no {WEIGHTS}. A pytorch_model.bin is a pickle, and is never read here. Convert it where PyTorch "
        f"is installed: AutoModelForMaskedLM.from_pretrained({name!r}).save_pretrained('DIR'), copy the SentencePiece "
        f"model into DIR, and pass {option('model', 'DIR')}."
    )
