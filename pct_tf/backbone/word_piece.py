"""BERT's tokenizer, from the files that transformers writes. No TensorFlow."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from pct_tf.backbone.hub import TOKENIZER_JSON, find_file, reading_tokenizer
from pct_tf.backbone.tokenizer import SpecialIds, Tokenizer
from pct_tf.errors import InputError
from pct_tf.tasks.processing import WORDPIECE_FILE, wordpiece_encoder

_VOCABULARY, _OPTIONS, _ADDED = "vocab.txt", "tokenizer_config.json", "added_tokens.json"
_SPECIAL = ("[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]")
# Each key of tokenizer_config.json, with its name in the normalizer and its default.
_OPTION_NAMES = {
    "do_lower_case": ("lowercase", True),
    "strip_accents": ("strip_accents", None),
    "tokenize_chinese_chars": ("handle_chinese_chars", True),
}


class WordPieceTokenizer(Tokenizer):
    library = "tokenizers"

    def __init__(self, pieces: Sequence[str], options: Mapping[str, Any]) -> None:
        """`pieces` are in the order of their ids, and `options` has each key of `_OPTION_NAMES`."""
        self._pieces, self._options = pieces, options
        self._ids = {piece: token for token, piece in enumerate(pieces)}
        start, pad, end, unknown, self.mask = (self._ids[piece] for piece in _SPECIAL)
        self.special, self.size = SpecialIds(start, pad, end, unknown, separator=(end,)), len(pieces)
        # It is told of no special token, so [MASK] in a text is split at its brackets.
        self._splitter = tokenizers.Tokenizer(tokenizers.models.WordPiece(self._ids, unk_token="[UNK]"))
        normalizing = {name: options[key] for key, (name, _) in _OPTION_NAMES.items()}
        self._splitter.normalizer = tokenizers.normalizers.BertNormalizer(**normalizing)
        self._splitter.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        self.encode = wordpiece_encoder(self._splitter)
        self.export_file = WORDPIECE_FILE, self._splitter.to_str().encode()

    def graph_encoder(self) -> Any:
        from pct_tf.backbone.graph_tokenizers import GraphWordPiece

        return GraphWordPiece(self._splitter)

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(map(self.piece, ids)).replace(" ##", "")

    def surprisals(self, embeddings: int) -> np.ndarray:
        """Estimate them by Zipf's law, since the file lists single characters and then pieces, the commonest first."""
        texts = [piece.removeprefix("##") for piece in self._pieces]
        is_long = np.array([len(text) > 1 and not text.startswith("[") for text in texts])
        is_letter = np.array([text.isalnum() for text in texts])
        ranks = np.where(is_long, np.cumsum(is_long), np.where(is_letter, np.sqrt(self.size), 1))
        ranks = np.pad(ranks, (0, embeddings - self.size), constant_values=self.size)
        return np.log(ranks * np.log(self.size)).astype(np.float32)

    def files(self) -> dict[str, bytes]:
        lines = "".join(f"{piece}\n" for piece in self._pieces)
        return {_VOCABULARY: lines.encode(), _OPTIONS: json.dumps(self._options).encode()}

    def for_transformers(self, tokenizer_class: Any, folder: Path) -> Any:
        self.save(folder)
        return tokenizer_class(str(folder / _VOCABULARY), **self._options)

    def _spelling(self, token: int) -> str:
        return self._pieces[token]

    def _piece_id(self, piece: str) -> int:
        return self._ids.get(piece, self.special.unknown)


def read_word_piece(name: str) -> WordPieceTokenizer:
    if not (path := find_file(name, TOKENIZER_JSON) or find_file(name, _VOCABULARY)):
        raise InputError(f"the model {name} has no {TOKENIZER_JSON} or {_VOCABULARY}. Save its tokenizer beside it.")
    with reading_tokenizer(path):
        options = _read_json(name, _OPTIONS)
        if (kind := options.get("tokenizer_class") or "BertTokenizer").removesuffix("Fast") != "BertTokenizer":
            raise InputError(f"{name} has a {kind}, and a BERT model is supported only with a BertTokenizer.")
        if path.name == TOKENIZER_JSON:
            pieces, normalizer, added = _from_json(path)
        else:
            pieces = path.read_text("utf-8").removesuffix("\n").split("\n")
            normalizer, added = {}, list(_read_json(name, _ADDED))
        if added := [text for text in added if text not in _SPECIAL]:
            raise InputError(f"{name} has added tokens, such as {added[0]!r}, which are not supported for BERT.")
        chosen = {key: options.get(key, normalizer.get(*default)) for key, default in _OPTION_NAMES.items()}
        return WordPieceTokenizer(pieces, chosen)


def _from_json(path: Path) -> tuple[list[str], dict[str, Any], list[str]]:
    """Read the pieces, the normalizer's options and the added tokens."""
    content = json.loads(path.read_bytes())
    steps = [(content[key] or {}).get("type") for key in ("normalizer", "pre_tokenizer")]
    if steps != ["BertNormalizer", "BertPreTokenizer"] or content["model"].get("continuing_subword_prefix") != "##":
        raise InputError(f"{path} does not split text as BERT does, which is the only way supported for this model.")
    by_id = {token: piece for piece, token in content["model"]["vocab"].items()}
    pieces = [by_id.get(token, f"[missing{token}]") for token in range(max(by_id) + 1)]
    return pieces, content["normalizer"], [each["content"] for each in content["added_tokens"]]


def _read_json(name: str, file: str) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if (path := find_file(name, file)) else {}
