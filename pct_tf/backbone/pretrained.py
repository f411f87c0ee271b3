"""Finding and checking a pretrained checkpoint, by hub name or folder. No TensorFlow, so mistakes show at once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pct_tf.errors import InputError
from pct_tf.settings.settings import DEFAULT_MODEL

CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "sentencepiece.bpe.model"
_INDEX = "model.safetensors.index.json"
# The main branch has only pytorch_model.bin; the hub's conversion to safetensors is this revision.
_REVISIONS = {"microsoft/infoxlm-large": "dfcde1348c1f1206ec09d2bb54ff42776ba33334"}
_OTHER_NAMES = {
    "lm_head.bias": "lm_head.decoder.bias",
    "roberta.embeddings.word_embeddings.weight": "lm_head.decoder.weight",
}


@dataclass(frozen=True)
class Pretrained:
    name: str
    config: dict[str, Any]
    tokenizer_file: Path
    # For each tensor, its file and shape.
    tensors: dict[str, tuple[Path, tuple[int, ...]]]

    @classmethod
    def locate(cls, name: str | Path) -> "Pretrained":
        """A folder, or a hub name with an optional `@revision`, downloaded unless it is in the cache."""
        name = str(name)
        config = _config(name)
        tokenizer_file = locate_tokenizer(name)
        tensors: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for path in _weight_files(name):
            try:
                with safe_open(path, "numpy") as file:
                    keys = file.keys()
                    tensors |= {key: (path, tuple(file.get_slice(key).get_shape())) for key in keys}
            except SafetensorError as error:
                raise InputError(f"{path} is damaged ({error}). Delete it and get it again.") from error
        pretrained = cls(name, config, tokenizer_file, tensors)
        pretrained._check_tensors()
        return pretrained

    def shape(self, key: str) -> tuple[int, ...]:
        return self.tensors[self._stored_name(key)][1]

    def read(self, key: str, rows: slice = slice(None)) -> np.ndarray:
        import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16

        key = self._stored_name(key)
        # Opened for each tensor, since pages of an open file count as this process's memory.
        with safe_open(self.tensors[key][0], "numpy") as file:
            return file.get_slice(key)[rows].astype(np.float32, copy=False)

    def _stored_name(self, key: str) -> str:
        return key if key in self.tensors else _OTHER_NAMES.get(key, key)

    def _check_tensors(self) -> None:
        expected = _expected_shapes(self.config)
        if missing := [key for key in expected if self._stored_name(key) not in self.tensors]:
            what = "masked-LM head" if all(key.startswith("lm_head.") for key in missing) else "weights"
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise InputError(
                f"{self.name} lacks its {what}: {', '.join(missing[:5])}{more}. "
                f"Use a whole XLMRobertaForMaskedLM checkpoint, such as {DEFAULT_MODEL}."
            )
        for key, shape in expected.items():
            if (found := self.shape(key)) != shape:
                raise InputError(f"{self.name}: {key} has shape {found}, but {CONFIG} calls for {shape}.")


def locate_tokenizer(name: str) -> Path:
    return _required(name, TOKENIZER)


def _config(name: str) -> dict[str, Any]:
    try:
        config = json.loads(_required(name, CONFIG).read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"{name}: {CONFIG} is not valid JSON: {error}.") from error
    if config.get("model_type") != "xlm-roberta":
        raise InputError(
            f"{name} is a {config.get('model_type')!r} model. Use an 'xlm-roberta' one, such as {DEFAULT_MODEL}."
        )
    for key, supported in (
        ("hidden_act", "gelu"),
        ("position_embedding_type", "absolute"),
        ("tie_word_embeddings", True),
    ):
        if config.get(key, supported) != supported:
            raise InputError(f"{name} has {key} = {config[key]!r}, and only XLM-R's {supported!r} is supported.")
    return config


def _weight_files(name: str) -> list[Path]:
    if single := _find(name, WEIGHTS):
        return [single]
    if index := _find(name, _INDEX):
        return [_required(name, shard) for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))]
    raise InputError(
        f"{name} has no {WEIGHTS}. A pytorch_model.bin is a pickle, and is never read here. Convert it where PyTorch "
        f"is installed: AutoModelForMaskedLM.from_pretrained({name!r}).save_pretrained('DIR'), copy {TOKENIZER} "
        "into DIR, and pass --model DIR."
    )


def _required(name: str, file: str) -> Path:
    if path := _find(name, file):
        return path
    raise InputError(f"the model {name} has no {file}.")


def _find(name: str, file: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, _, revision = name.partition("@")
    version = revision or _REVISIONS.get(repository)
    try:
        cached = try_to_load_from_cache(repository, file, revision=version)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file, revision=version))
    except errors.HFValidationError as error:
        raise InputError(f"the model {name!r} is neither a folder nor a hub name such as {DEFAULT_MODEL}.") from error
    except OSError as error:
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        raise InputError(
            f"cannot get the model {name!r}: it is no folder, is not in the cache, and the hub did not give it "
            f"({type(error).__name__}). Check the name and the network, or pass a folder."
        ) from error


def _expected_shapes(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    hidden, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    modules = {
        "roberta.embeddings.LayerNorm": (hidden,),
        "lm_head.dense": (hidden, hidden),
        "lm_head.layer_norm": (hidden,),
    }
    for index in range(config["num_hidden_layers"]):
        layer = {
            f"attention.{name}": (hidden, hidden) for name in ("self.query", "self.key", "self.value", "output.dense")
        }
        norms = dict.fromkeys(("attention.output.LayerNorm", "output.LayerNorm"), (hidden,))
        feed_forward = {"intermediate.dense": (inner, hidden), "output.dense": (hidden, inner)}
        modules |= {f"roberta.encoder.layer.{index}.{k}": v for k, v in {**layer, **norms, **feed_forward}.items()}
    return {
        "roberta.embeddings.word_embeddings.weight": (vocabulary, hidden),
        "roberta.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "roberta.embeddings.token_type_embeddings.weight": (config["type_vocab_size"], hidden),
        **{f"{module}.weight": shape for module, shape in modules.items()},
        **{f"{module}.bias": shape[:1] for module, shape in modules.items()},
        "lm_head.bias": (vocabulary,),
    }


def match_depth(layers: int) -> int:
    """The token match reads the states after this many layers: higher ones turn to predicting a language's words."""
    return 2 * layers // 3
