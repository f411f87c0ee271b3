"""A stock TensorFlow model from and to safetensors under PyTorch's names, with no PyTorch.

transformers' own `from_pretrained` fails on safetensors with current releases of that library, only warns of a
missing head, and draws random weights first. Its `save_pretrained` writes files that transformers 5 cannot read.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pct_tf.backbone.architectures import ARCHITECTURES, Config
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.training.runtime import import_transformers

_SET_BY_KERAS = {"as_loaded", "built", "history", "inputs", "outputs", "input_names", "output_names"}
_LEAVES = {"kernel": "weight", "gamma": "weight", "embeddings": "weight", "beta": "bias"}


def load_backbone(pretrained: Pretrained, lm_head: bool = True) -> Any:
    """The stock masked LM or encoder. Each variable is made with its stored value, so none is drawn or held twice."""
    if lm_head:
        pretrained.require_lm_head()
    callers_scope = tf.get_current_name_scope()

    def create(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        if not arguments.get("name"):  # one of Keras's step counters
            return next_creator(**arguments)
        name = f"{tf.get_current_name_scope()}/{arguments['name']}".removeprefix(f"{callers_scope}/")
        value = tf.experimental.dlpack.from_dlpack(pretrained.read_for_tensorflow(_torch_name(name)).__dlpack__())
        return next_creator(**{**arguments, "initial_value": value})

    with tf.variable_creator_scope(create):
        return new_backbone(pretrained, lm_head)


class AsLoaded:
    """What a backbone that we built carries as `as_loaded`: its tokenizer's ids, and its first state."""

    def __init__(self, backbone: Any, tokenizer: Tokenizer) -> None:
        self.special, self.mask = tokenizer.special, tokenizer.mask
        self.weights, self.fingerprint = by_torch_name(backbone.weights), fingerprint(backbone)


def stock_class(config: Config, lm_head: bool) -> Any:
    """Import transformers' masked LM, or its bare encoder."""
    prefix = ARCHITECTURES[config["model_type"]].class_prefix
    return getattr(import_transformers(), f"TF{prefix}{'ForMaskedLM' if lm_head else 'Model'}")


def new_backbone(pretrained: Pretrained, lm_head: bool = True) -> Any:
    """Build the stock model with random weights, and with no pooler."""
    kind = stock_class(pretrained.config, lm_head)
    backbone = kind(kind.config_class.from_dict(dict(pretrained.config)))
    getattr(backbone, backbone.base_model_prefix).pooler = None
    backbone.build(None)
    if lm_head:
        # The head makes a new bias of zeros whenever it is built, and Keras builds a model again on its first call.
        backbone.get_lm_head().build = lambda input_shape=None: None
    backbone.as_loaded = AsLoaded(backbone, pretrained.tokenizer)
    return backbone


def fingerprint(backbone: Any) -> int:
    """Hash what the backbone's layers compute. Their weights' values, and which of them train, do not count."""

    def identity(value: object) -> object:
        if isinstance(value, list):
            return tuple(map(identity, value))
        return value if isinstance(value, str | int | float) else id(value)

    layers = [
        (id(layer), id(type(layer).call), name, identity(value))
        for layer in backbone._flatten_layers()
        for name, value in vars(layer).items()
        if name[0] != "_" and name not in _SET_BY_KERAS
    ]
    return hash((*layers, repr(vars(backbone.config))))


def by_torch_name(variables: Iterable[tf.Variable]) -> dict[str, tf.Variable]:
    return {_torch_name(variable.name): variable for variable in variables}


def torch_weights(variables: Mapping[str, tf.Variable]) -> dict[str, np.ndarray]:
    """The values as PyTorch lays them out. On a CPU, all but the transposed kernels are views of the variables."""
    return {key: np.asarray(_transposed(v.name, np.asarray(v.read_value())), order="C") for key, v in variables.items()}


def read_weight(pretrained: Pretrained, key: str, variable_name: str) -> np.ndarray:
    """The stored tensor `key`, as the TensorFlow variable lays it out."""
    return _transposed(variable_name, pretrained.read(key))


def _torch_name(variable_name: str) -> str:
    """`roberta/encoder/layer_._0/output/dense/kernel:0` -> `roberta.encoder.layer.0.output.dense.weight`"""
    *path, leaf = variable_name.removesuffix(":0").replace("_._", "/").replace("mlm___", "").split("/")
    return ".".join([*path, _LEAVES.get(leaf, leaf)])


def _transposed(variable_name: str, value: np.ndarray) -> np.ndarray:
    return value.T if variable_name.removesuffix(":0").endswith("/kernel") else value
