"""What the package needs to know of an architecture, as a value. No TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Config = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class SpecialIds:
    start: int
    pad: int
    end: int
    unknown: int
    # What stands between two sentences.
    separator: tuple[int, ...]


@dataclass(frozen=True)
class Vocabulary:
    special: SpecialIds
    # How the special tokens are written, in the order of their ids.
    spellings: tuple[str, ...]
    mask_spelling: str
    # The name of its SentencePiece model, and the pieces that stand there for the special tokens.
    file: str
    first_pieces: tuple[str, ...]
    # Whether tokenizer.json is read even beside that file.
    prefers_json: bool = False
    # Whether a space before an added token becomes a piece of its own.
    keeps_space_before_added: bool = False

    @property
    def piece_offset(self) -> int:
        """A token's id is that of its SentencePiece piece plus this."""
        return len(self.spellings) - len(self.first_pieces)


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
    vocabulary: Vocabulary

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
