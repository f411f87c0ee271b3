"""Finding and checking a pretrained checkpoint, by hub name or folder. No TensorFlow, so mistakes show at once."""

import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pct_tf.backbone.architectures import ARCHITECTURES, Architecture, Config
from pct_tf.backbone.hub import find_file, required_file
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError, option
from pct_tf.tasks.settings import DEFAULT_MODEL

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_INDEX = "model.safetensors.index.json"
_BLOCK_ROWS = 4096
# In bytes, as TensorFlow's kernels need it.
_ALIGNMENT = 64


@dataclass(frozen=True)
class Pretrained:
    """An encoder, perhaps with a masked-LM head or a classifier's."""

    name: str
    config: dict[str, Any]
    architecture: Architecture
    tokenizer: Tokenizer
    # For each tensor, its file and shape.
    tensors: dict[str, tuple[Path, tuple[int, ...]]]
    _coming: dict[str, Future[np.ndarray]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def locate(cls, name: str | Path, tokenizer: Tokenizer | None = None) -> "Pretrained":
        """A folder, or a hub name with an optional `@revision`, downloaded unless it is in the cache."""
        name = str(name)
        config = read_config(name)
        architecture, tokenizer = ARCHITECTURES[config["model_type"]], tokenizer or load_tokenizer(name, config)
        tensors: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for path in _weight_files(name):
            try:
                with safe_open(path, "numpy") as file:
                    keys = file.keys()
                    tensors |= {key: (path, tuple(file.get_slice(key).get_shape())) for key in keys}
            except SafetensorError as error:
                raise InputError(f"{path} is damaged ({error}). Delete it and get it again.") from error
        pretrained = cls(name, config, architecture, tokenizer, tensors)
        pretrained._check_tensors(lm_head=False)
        return pretrained

    def require_lm_head(self) -> None:
        self._check_tensors(lm_head=True)

    def has_trained_lm_head(self) -> bool:
        """transformers gives a new head a bias of 0. DeBERTaV3's `lm_predictions` is not the head that filled masks."""
        bias = self.architecture.word_bias
        return not self._stored_name(bias).startswith("lm_predictions.") and bool(self.read(bias).any())

    @property
    def labels(self) -> tuple[str, ...]:
        """A sequence classifier's labels, in the order of its logits. Any other checkpoint has none."""
        inner, outer = self.architecture.classifier_layers
        if not all(self.has(f"{layer}.{leaf}") for layer in (inner, outer) for leaf in ("weight", "bias")):
            return ()
        # A config may name its labels in label2id alone, beside transformers' placeholders.
        by_label = {str(index): label for label, index in (self.config.get("label2id") or {}).items()}
        by_id = (self.config.get("id2label") or {}).items()
        names = by_label | {index: label for index, label in by_id if label != f"LABEL_{index}"}
        return tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(self.shape(f"{outer}.bias")[0]))

    def label_rows(self, labels: Sequence[str]) -> list[int] | None:
        """Where the classifier has each of these labels, if it has just these in some order and letter case."""
        own, wanted = ([label.casefold() for label in each] for each in (self.labels, labels))
        return [own.index(label) for label in wanted] if sorted(own) == sorted(wanted) else None

    def has(self, key: str) -> bool:
        return self._stored_name(key) in self.tensors

    def shape(self, key: str) -> tuple[int, ...]:
        return self.tensors[self._stored_name(key)][1]

    def read(self, key: str, rows: slice | None = None) -> np.ndarray:
        import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16

        key = self._stored_name(key)
        # Opened for each tensor, since pages of an open file count as this process's memory.
        with safe_open(self.tensors[key][0], "numpy") as file:
            values = file.get_tensor(key) if rows is None else file.get_slice(key)[rows]
        return values if values.dtype.kind in "iub" else values.astype(np.float32, copy=False)

    def start_reading(self) -> None:
        """Prepare the next `read_for_tensorflow` of each tensor in a thread, while TensorFlow is being imported."""
        pool, keys = ThreadPoolExecutor(1), filter(self.has, self.architecture.tensor_shapes(self.config))
        self._coming.update({key: pool.submit(self._read_aligned, key) for key in keys})
        pool.shutdown(wait=False)

    def read_for_tensorflow(self, key: str) -> np.ndarray:
        """Give a tensor in Keras's layout, in an array of the caller's own that TensorFlow can take over as it is."""
        return self._coming.pop(key).result() if key in self._coming else self._read_aligned(key)

    def _read_aligned(self, key: str) -> np.ndarray:
        shape = self.shape(key)
        space = np.empty(math.prod(shape) + _ALIGNMENT // 4, np.float32)
        flat = space[-space.ctypes.data % _ALIGNMENT // 4 :][: math.prod(shape)]
        is_kernel = "embeddings" not in key
        values = flat.reshape(shape[::-1] if is_kernel else shape)
        for rows in (slice(start, min(start + _BLOCK_ROWS, shape[0])) for start in range(0, shape[0], _BLOCK_ROWS)):
            (values.T if is_kernel else values)[rows] = self.read(key, rows)
        return values

    def _stored_name(self, key: str) -> str:
        # Early checkpoints call a layer norm's weights gamma and beta, and a bare encoder's tensors have no prefix.
        early = key.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        bare = (name.removeprefix(self.architecture.encoder_prefix) for name in (key, early))
        names = (key, early, *self.architecture.tensor_aliases.get(key, ()), *bare)
        return next((name for name in names if name in self.tensors), key)

    def _check_tensors(self, lm_head: bool) -> None:
        shapes, prefix = self.architecture.tensor_shapes(self.config), self.architecture.lm_head_prefix
        expected = {key: shape for key, shape in shapes.items() if key.startswith(prefix) == lm_head}
        if missing := [key for key in expected if not self.has(key)]:
            listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
            if not lm_head:
                raise InputError(f"{self.name} lacks some of its weights: {listed}.")
            raise InputError(
                f"{self.name} lacks its masked-LM head: {listed}. Use a masked LM, such as {DEFAULT_MODEL}, "
                f"or a method that needs no such head: {option('method', 'ft')}."
            )
        for key, shape in expected.items():
            if (found := self.shape(key)) != shape:
                raise InputError(f"{self.name}: {key} has shape {found}, but {CONFIG} calls for {shape}.")


def classifier_config(config: dict[str, Any], labels: Sequence[str]) -> dict[str, Any]:
    """The config of a sequence classifier with these labels, on the same encoder."""
    kept = {key: value for key, value in config.items() if key not in ("num_labels", "_num_labels", "problem_type")}
    return kept | {
        "architectures": [f"{ARCHITECTURES[config['model_type']].class_prefix}ForSequenceClassification"],
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: index for index, label in enumerate(labels)},
    }


def load_tokenizer(name: str | Path, config: Config | None = None) -> Tokenizer:
    """A model's tokenizer, with no download of its weights."""
    config = config or read_config(name)
    tokenizer = ARCHITECTURES[config["model_type"]].read_tokenizer(str(name), config["vocab_size"])
    if tokenizer.size > config["vocab_size"]:
        raise InputError(f"{name}: the tokenizer has more pieces than the model has embeddings.")
    return tokenizer


def read_config(name: str | Path) -> dict[str, Any]:
    """A model's config.json, if we can run its architecture."""
    if not find_file(str(name), CONFIG) and find_file(str(name), "adapter_config.json"):
        raise InputError(
            f"{name} is a PEFT adapter, and holds only changes to a base model. Where PyTorch is installed, load it "
            "with peft, call merge_and_unload(), and then save_pretrained('DIR') on the result and on its tokenizer."
        )
    try:
        config = json.loads(required_file(str(name), CONFIG).read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"{name}: {CONFIG} is not valid JSON: {error}.") from error
    check_config(config, str(name))
    return config


def check_config(config: Mapping[str, Any], name: str) -> None:
    """Refuse a model of another architecture, or a variant that would be computed wrongly."""
    if (kind := config.get("model_type")) not in ARCHITECTURES:
        known = " or ".join(map(repr, ARCHITECTURES))
        raise InputError(f"{name} is a {kind!r} model. Use one of type {known}, such as {DEFAULT_MODEL}.")
    for key, supported in ARCHITECTURES[kind].required_config.items():
        if config.get(key) not in supported:
            raise InputError(f"{name} has {key} = {config.get(key)!r}, and only {supported[0]!r} is supported.")


def _weight_files(name: str) -> list[Path]:
    if single := find_file(name, WEIGHTS):
        return [single]
    if index := find_file(name, _INDEX):
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        return [required_file(name, shard) for shard in shards]
    raise InputError(
        f"{name} has no {WEIGHTS}. A pytorch_model.bin is a pickle, and is never read here. Convert it where PyTorch "
        "is installed: load it with its own class of transformers, call save_pretrained('DIR') on it and on its "
        f"tokenizer, and pass {option('model', 'DIR')}."
    )
