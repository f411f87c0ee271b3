"""One table of piece vectors for all languages, made from a multilingual model's input embeddings. No TensorFlow.

In the raw embeddings a piece and its translation have a cosine of only about 0.4, since much of each vector is
particular to its piece. Two steps remove most of that: the weakest directions are dropped, and each vector is
averaged with its nearest pieces, which are mostly its translations.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pct_tf.backbone.pretrained import Pretrained, load_tokenizer, read_config
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.storage import replacing
from pct_tf.word_vectors.neighbours import nearest
from pct_tf.word_vectors.vectors import unit_length

_DIMENSION = 192
# Neighbours are sought among so many of the first pieces, which in SentencePiece's order are the commonest.
_CANDIDATES = 100_000
_NEIGHBOURS, _NEIGHBOURS_SHARE = 30, 0.8
_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class PieceTable:
    """A row for each id of the tokenizer. No text gives the id 0, so its row stands for padding."""

    tokenizer: Tokenizer
    # The `model_type` whose kind of tokenizer this is.
    tokenizer_type: str
    # Each vector in 8 bits, on a scale of its own, which is not kept since only its direction counts.
    levels: np.ndarray

    @cached_property
    def matrix(self) -> np.ndarray:
        return unit_length(self.levels)


def locate_pieces(model: str) -> tuple[Pretrained, str]:
    """Find a model, and the `model_type` of its tokenizer. MiniLM and E5 are BERT models with XLM-R's tokenizer."""
    config = read_config(model)
    try:
        return Pretrained.locate(model), config["model_type"]
    except InputError as error:
        with suppress(InputError):
            return Pretrained.locate(
                model, load_tokenizer(model, config | {"model_type": "xlm-roberta"})
            ), "xlm-roberta"
        raise error


def make_piece_table(pretrained: Pretrained, tokenizer_type: str) -> PieceTable:
    """A large table takes a minute or two to smooth, so the result is kept in the hub's cache."""
    from huggingface_hub import cached_assets_path

    embeddings = pretrained.read(pretrained.architecture.word_embeddings)[: pretrained.tokenizer.size]
    if len(embeddings) < _BLOCK:
        return PieceTable(pretrained.tokenizer, tokenizer_type, _smoothed(embeddings))
    recipe = repr((_DIMENSION, _CANDIDATES, _NEIGHBOURS, _NEIGHBOURS_SHARE)).encode()
    name = f"{hashlib.sha256(recipe + hashlib.sha256(embeddings.data).digest()).hexdigest()[:32]}.safetensors"
    try:
        levels = load_file(cached_assets_path("pct_tf") / name)["levels"]
    except (OSError, SafetensorError):
        notice(f"making a table of vectors from the pieces of {pretrained.name}. That takes a minute or two, once.")
        levels = _smoothed(embeddings)
        with suppress(OSError, InputError), replacing(cached_assets_path("pct_tf") / name) as partial:
            save_file({"levels": levels}, partial)
    return PieceTable(pretrained.tokenizer, tokenizer_type, levels)


def similar_pieces(matrix: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Find the nearest other pieces of each of `ids`. A small vocabulary has fewer good ones. -> [ids, neighbours]"""
    count = min(_NEIGHBOURS, max(len(matrix) // 1000, 1))
    return nearest(matrix[ids], matrix[1:_CANDIDATES], count + 1)[1][:, 1:] + 1


def _smoothed(embeddings: np.ndarray) -> np.ndarray:
    vectors = unit_length(embeddings - embeddings.mean(0))
    common = vectors[:_CANDIDATES]
    vectors = unit_length(vectors @ np.linalg.eigh(common.T @ common)[1][:, -_DIMENSION:])
    neighbours, levels = similar_pieces(vectors, np.arange(len(vectors))), np.zeros(vectors.shape, np.int8)
    for rows in (slice(start, start + _BLOCK) for start in range(1, len(vectors), _BLOCK)):
        mixed = (1 - _NEIGHBOURS_SHARE) * vectors[rows] + _NEIGHBOURS_SHARE * vectors[neighbours[rows]].mean(1)
        levels[rows] = np.rint(127 * mixed / np.abs(mixed).max(1, keepdims=True).clip(1e-30))
    return levels
