"""A SentencePiece model, with the ids that an architecture gives its pieces. No TensorFlow."""

import importlib
import json
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece

from pct_tf.backbone.tokenizer import SpecialIds, Tokenizer
from pct_tf.errors import InputError, option
from pct_tf.protobuf import field
from pct_tf.tasks.processing import SENTENCEPIECE_FILE, sentencepiece_encoder

ADDED_FILE, SPECIAL_FILE = "added_tokens.json", "special_tokens_map.json"
# SentencePiece's kinds of piece.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = range(1, 5)
_WORD_START = "▁"
# A private-use character, which no piece holds. It marks an added token in a text.
_MARK = "\U0010fffc"


@dataclass(frozen=True)
class Vocabulary:
    """How an architecture numbers the pieces. The mask comes after them all."""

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


def piece_field(text: str, score: float, kind: int) -> bytes:
    """Serialize one more piece for a SentencePiece model."""
    return field(1, field(1, text.encode()) + field(2, score) + (field(3, kind) if kind != NORMAL else b""))


class SentencePieceTokenizer(Tokenizer):
    """transformers cuts a text at each `added` token, and tokenizes the rest in parts.

    To do that in one call of SentencePiece, a regular expression marks each such token, and the model gets a last few
    pieces for the marked words. Tokens that are `raw` are found before normalizing, so a space before one is lost.
    """

    library = "sentencepiece"

    def __init__(
        self, content: bytes, vocabulary: Vocabulary, added: Mapping[str, int] | None = None, raw: Collection[str] = ()
    ) -> None:
        self._content, self._vocabulary, self._offset = content, vocabulary, vocabulary.piece_offset
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=content)
        self.special, self.mask = vocabulary.special, len(self._pieces) + self._offset
        self.added = dict(added or {})
        self.size = max([self.mask, *self.added.values()]) + 1
        self._keep_space = [text for text in self.added if vocabulary.keeps_space_before_added and text not in raw]
        self._spellings = {token: text for text, token in self.added.items() if token > self.mask}
        self._spellings |= dict(enumerate(vocabulary.spellings)) | {self.mask: vocabulary.mask_spelling}

        # Patterns with their replacements, in the syntax that Python and TensorFlow share.
        self._rewrites: list[tuple[str, str]] = []
        words = {self._pieces.normalize(_MARK + text): token for text, token in self.added.items()}
        if self._keep_space:
            self._rewrites.append((f" ({_any_of(self._keep_space)})", rf" {_MARK} \1"))
            words[_WORD_START + _MARK] = self._piece_id(_WORD_START)
        if self.added:
            self._rewrites.append((f"({_any_of(self.added)})", rf" {_MARK}\1 "))
        self._other_ids = dict(enumerate(words.values(), len(self._pieces)))
        self._other_ids[self._pieces.unk_id()] = self.special.unknown
        model = content + b"".join(piece_field(word, 0.0, USER_DEFINED) for word in words)
        self.export_file = SENTENCEPIECE_FILE, model
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model) if words else self._pieces
        self.encode = sentencepiece_encoder(pieces, self.tokens)

    @property
    def tokens(self) -> dict[str, Any]:
        return super().tokens | {"offset": self._offset, "other_ids": self._other_ids, "rewrites": self._rewrites}

    def graph_encoder(self) -> Any:
        from pct_tf.backbone.graph_tokenizers import GraphSentencePiece

        return GraphSentencePiece(self.export_file[1], self.tokens, len(self._pieces))

    def encode_joined(self, text: str) -> list[int]:
        # An unknown character in front absorbs SentencePiece's word-start mark, and is then dropped.
        ids = self.encode("\U0010fffd" + text)
        return ids[ids.index(self.special.unknown) + 1 :]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map(self.piece, ids)).replace(_WORD_START, " ")

    def is_special(self, token: int) -> bool:
        return token < len(self._vocabulary.spellings) or token == self.mask

    def surprisals(self, embeddings: int) -> np.ndarray:
        """A token with no score counts as the rarest piece."""
        scores = -np.array(self._pieces.get_score(list(range(len(self._pieces)))), np.float32)
        table = np.full(embeddings, scores.max(), np.float32)
        table[self._offset : self.mask] = np.where(scores > 0, scores, scores.max())
        return table

    def files(self) -> dict[str, bytes]:
        raw = [text for text in self.added if text not in self._keep_space]
        others = {ADDED_FILE: self.added, SPECIAL_FILE: {"additional_special_tokens": raw}} if self.added else {}
        written = {name: json.dumps(value, indent=2, ensure_ascii=False) + "\n" for name, value in others.items()}
        return {self._vocabulary.file: self._content} | {name: text.encode() for name, text in written.items()}

    def for_transformers(self, tokenizer_class: Any, folder: Path) -> Any:
        from transformers import AddedToken

        _provide_sentencepiece_messages()
        (folder / self._vocabulary.file).write_bytes(self._content)
        theirs, in_order = (
            tokenizer_class(str(folder / self._vocabulary.file)),
            sorted(self.added, key=self.added.__getitem__),
        )
        theirs.add_tokens([AddedToken(text, normalized=text in self._keep_space) for text in in_order])
        if moved := [text for text, token in self.added.items() if theirs.convert_tokens_to_ids(text) != token]:
            raise InputError(
                f"transformers cannot give the added token {moved[0]!r} its id. Use {option('to', 'savedmodel')}."
            )
        return theirs

    def _spelling(self, token: int) -> str:
        return self._spellings.get(token) or self._pieces.id_to_piece(token - self._offset)

    def _piece_id(self, piece: str) -> int:
        number = self._pieces.piece_to_id(piece)
        return self.special.unknown if number == self._pieces.unk_id() else number + self._offset


def _any_of(texts: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _provide_sentencepiece_messages() -> None:
    """transformers imports these, and sentencepiece's own need a newer protobuf than TensorFlow 2.19 allows."""
    name = "sentencepiece.sentencepiece_model_pb2"
    try:
        importlib.import_module(name)
    except Exception:  # which kind depends on protobuf's release
        sys.modules[name] = importlib.import_module("transformers.utils.sentencepiece_model_pb2_new")
