"""What the package needs to know of an architecture, as a value. No TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pct_tf.backbone.tokenizer import SpecialIds, Tokenizer

Config = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]


class Encoded(NamedTuple):
    # The last layer's states. [slots, hidden]
    at_slots: Any
    # Every token's state after each layer but the last, with the embeddings first. Each is [rows, width, hidden].
    by_depth: list[Any]


@dataclass(frozen=True)
class Architecture:
    # For keys of config.json, the values that the forward pass can run. None stands for a key that is left out.
    required_config: Mapping[str, tuple[Any, ...]]
    max_length: Callable[[Config], int]
    # From a model's name and its number of embeddings.
    read_tokenizer: Callable[[str, int], Tokenizer]
    # For a stock model that comes with no tokenizer.
    usual_ids: SpecialIds

    # Tensors, under PyTorch's names.
    encoder_prefix: str
    lm_head_prefix: str
    word_embeddings: str
    word_bias: str
    # Those of the masked LM.
    tensor_shapes: Callable[[Config], Shapes]
    # For some tensors, other names that checkpoints use.
    tensor_aliases: Mapping[str, tuple[str, ...]]
    # A sequence classifier's two dense layers.
    classifier_layers: tuple[str, str]

    # transformers' class names start with this.
    class_prefix: str
    # Imports TensorFlow, and gives the subclass of `Network` with its forward pass.
    network_class: Callable[[], Any]
    # Whether the tokens after the first separator have the token type 1.
    has_token_types: bool = False


def search_depth(layers: int) -> int:
    """Give the layers that the search runs: the fewest after which a word and its translation have like states."""
    return -(-layers // 3)


def module_shapes(config: Config, prefix: str, projections: tuple[str, ...], others: Shapes) -> Shapes:
    """The weight and bias of each of an encoder's layers, and of the `others`, given as their weights' shapes."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    layer: Shapes = {f"attention.self.{name}": (hidden, hidden) for name in projections}
    layer |= {"attention.output.dense": (hidden, hidden), "attention.output.LayerNorm": (hidden,)}
    layer |= {"output.LayerNorm": (hidden,), "intermediate.dense": (inner, hidden), "output.dense": (hidden, inner)}
    modules = others | {
        f"{prefix}encoder.layer.{index}.{name}": shape
        for index in range(config["num_hidden_layers"])
        for name, shape in layer.items()
    }
    return {
        **{f"{module}.weight": shape for module, shape in modules.items()},
        **{f"{module}.bias": shape[:1] for module, shape in modules.items()},
    }
