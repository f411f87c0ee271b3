"""TFXLMRobertaForMaskedLM from and to safetensors under PyTorch's names, with no PyTorch.

transformers' own `from_pretrained` fails on safetensors with current releases of that library, only warns of a
missing head, and draws random weights first. Its `save_pretrained` writes files that transformers 5 cannot read.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from transformers import TFXLMRobertaForMaskedLM, XLMRobertaConfig

from pct_tf.backbone.pretrained import Pretrained

_ROOT = re.compile(r"(?:^|/)((?:roberta|lm_head|classifier|soft_prompt|token_match)/.*?)(?::0)?$")
_LEAVES = {"kernel": "weight", "gamma": "weight", "embeddings": "weight", "beta": "bias"}
_BLOCK_ROWS = 4096


def load_backbone(pretrained: Pretrained) -> TFXLMRobertaForMaskedLM:
    """Each variable is created with its stored value, so nothing is drawn or held twice."""

    def create(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        name = f"{tf.get_current_name_scope()}/{arguments['name']}"
        return next_creator(**{**arguments, "initial_value": _read(pretrained, name)})

    backbone = TFXLMRobertaForMaskedLM(XLMRobertaConfig.from_dict(pretrained.config))
    with tf.variable_creator_scope(create):
        backbone.build(None)
    # The head makes a new bias of zeros whenever it is built, and Keras builds a layer on its first call.
    backbone.lm_head.build = lambda input_shape=None: None
    return backbone


def load_if_stored(variables: Iterable[tf.Variable], pretrained: Pretrained) -> None:
    """Fill a method's own weights, which a trained run holds and a pretrained checkpoint does not."""
    for variable in variables:
        if torch_name(variable.name) in pretrained.tensors:
            variable.assign(_read(pretrained, variable.name))


def torch_weights(variables: Iterable[tf.Variable]) -> dict[str, np.ndarray]:
    """On a CPU, all but the transposed kernels are views of the variables."""
    return {
        torch_name(v.name): np.ascontiguousarray(_transposed(v.name, np.asarray(v.read_value()))) for v in variables
    }


def torch_name(variable_name: str) -> str:
    """`roberta/encoder/layer_._0/output/dense/kernel:0` -> `roberta.encoder.layer.0.output.dense.weight`"""
    *path, leaf = _ROOT.findall(variable_name)[0].replace("_._", "/").split("/")
    return ".".join([*path, _LEAVES.get(leaf, leaf)])


def _read(pretrained: Pretrained, variable_name: str) -> np.ndarray | tf.Tensor:
    key = torch_name(variable_name)
    if key.endswith("word_embeddings.weight"):
        return _read_in_blocks(pretrained, key)
    return _transposed(variable_name, pretrained.read(key))


def _read_in_blocks(pretrained: Pretrained, key: str) -> tf.Tensor:
    """TensorFlow holds an array three times over while it converts it, and this one is most of the model."""
    shape = pretrained.shape(key)
    with tf.device("CPU:0"):
        table = tf.raw_ops.Empty(shape=shape, dtype=tf.float32)
        for start in range(0, shape[0], _BLOCK_ROWS):
            end = min(start + _BLOCK_ROWS, shape[0])
            table = tf.raw_ops.InplaceUpdate(x=table, i=tf.range(start, end), v=pretrained.read(key, slice(start, end)))
    return table


def _transposed(variable_name: str, value: np.ndarray) -> np.ndarray:
    return value.T if variable_name.removesuffix(":0").endswith("/kernel") else value
