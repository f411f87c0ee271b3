"""What the package needs to know of an architecture, as a value. No TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Config = Mapping[str, Any]


@dataclass(frozen=True)
class SpecialIds:
    start: int
    pad: int
    end: int
    unknown: int
    # What stands between two sentences.
    separator: tuple[int, ...]


class Encoded(NamedTuple):
    # The last layer's states. [slots, hidden]
    at_slots: Any
    # Every token's state after each layer but the last, with the embeddings first. Each is [rows, width, hidden].
    by_depth: list[Any]


@dataclass(frozen=True)
class Architecture:
    # Values of config.json that the forward pass assumes.
    required_config: Config
    max_length: Callable[[Config], int]

    special: SpecialIds
    tokenizer_file: str
    # A token's id is that of its SentencePiece piece plus this.
    piece_offset: int

    # Tensors, under PyTorch's names.
    encoder_prefix: str
    lm_head_prefix: str
    word_embeddings: str
    word_bias: str
    tensor_shapes: Callable[[Config], dict[str, tuple[int, ...]]]
    # For some tensors, a second name that checkpoints use.
    tensor_aliases: Mapping[str, str]

    # transformers' class names start with this.
    class_prefix: str
    # Imports TensorFlow, and gives the class with our forward pass. See xlm_roberta/network.py for what it offers.
    network_class: Callable[[], Any]
