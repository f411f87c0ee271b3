"""A model's vocabulary: its ids, its pieces and the check of label words. No TensorFlow."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import sentencepiece

from pct_tf.backbone.architecture import Vocabulary
from pct_tf.errors import InputError
from pct_tf.protobuf import field
from pct_tf.tasks import LabelWord

WORD_START = "▁"
# SentencePiece's kinds of piece.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = range(1, 5)
# A private-use character, which no piece holds. It marks an added token in a text.
_MARK = "\U0010fffc"


def piece_field(text: str, score: float, kind: int) -> bytes:
    """One more piece for a serialized SentencePiece model."""
    return field(1, field(1, text.encode()) + field(2, score) + (field(3, kind) if kind != NORMAL else b""))


class Tokenizer:
    """A SentencePiece model, with the ids that an architecture gives its pieces. The mask comes after them all.

    transformers cuts a text at each `added` token, and tokenizes the rest in parts. To do that within one call of
    SentencePiece, `rewrites` make a marked word of each such token, and `model` has a last few pieces for those words.
    Those among them that are `raw` it finds before it normalizes the text, so a space before one is always lost.
    """

    def __init__(
        self,
        file_content: bytes,
        vocabulary: Vocabulary,
        added: Mapping[str, int] | None = None,
        raw: Collection[str] = (),
    ) -> None:
        self.file_content = self.model = file_content
        self.vocabulary, self.special, self.piece_offset = vocabulary, vocabulary.special, vocabulary.piece_offset
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=file_content)
        self.unknown_piece, self.piece_count = self._pieces.unk_id(), self._pieces.get_piece_size()
        self.mask = self.piece_count + self.piece_offset
        self._spellings = dict(enumerate(vocabulary.spellings)) | {self.mask: vocabulary.mask_spelling}
        self.added = dict(added or {})
        self.keep_space = [text for text in self.added if vocabulary.keeps_space_before_added and text not in raw]
        self.size = max([self.mask, *self.added.values()]) + 1
        # Patterns with their replacements, in the syntax that Python and TensorFlow share.
        self.rewrites: list[tuple[str, str]] = []
        # The ids of the pieces that follow the file's own.
        self.added_ids: list[int] = []
        if self.added:
            self._add_pieces()

    def _add_pieces(self) -> None:
        def any_of(texts: Collection[str]) -> str:
            return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))

        words = {self._pieces.normalize(_MARK + text): token for text, token in self.added.items()}
        if self.keep_space:
            self.rewrites.append((f" ({any_of(self.keep_space)})", rf" {_MARK} \1"))
            words[WORD_START + _MARK] = self._token(self._pieces.piece_to_id(WORD_START))
        self.rewrites.append((f"({any_of(self.added)})", rf" {_MARK}\1 "))
        self.added_ids = list(words.values())
        self._spellings = {token: text for text, token in self.added.items() if token > self.mask} | self._spellings
        self.model += b"".join(piece_field(word, 0.0, USER_DEFINED) for word in words)
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=self.model)

    def encode(self, text: str, starts_word: bool = True) -> list[int]:
        """With `starts_word` false, the ids of text that is joined to what stands before it, as `?` is to a word."""
        if starts_word:
            for pattern, replacement in self.rewrites:
                text = re.sub(pattern, replacement, text)
            return [self._token(piece) for piece in self._pieces.encode(text)]
        # An unknown character in front absorbs SentencePiece's word-start mark, and is then dropped.
        ids = self.encode("\U0010fffd" + text)
        return ids[ids.index(self.special.unknown) + 1 :]

    def is_special(self, token: int) -> bool:
        """No text gives such a token, even if it spells one."""
        return token < len(self.vocabulary.spellings) or token == self.mask

    def surprisals(self, embeddings: int) -> np.ndarray:
        """For each id, minus the log of its piece's probability. Any other token counts as the rarest piece."""
        scores = -np.array(self._pieces.get_score(list(range(self.piece_count))), np.float32)
        table = np.full(embeddings, scores.max(), np.float32)
        table[self.piece_offset : self.mask] = np.where(scores > 0, scores, scores.max())
        return table

    def piece(self, token: int) -> str:
        if token < 0:
            return f"<soft{-token}>"
        return self._spellings.get(token) or self._pieces.id_to_piece(token - self.piece_offset)

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map(self.piece, ids)).replace(WORD_START, " ")

    def label_ids(self, labels: Sequence[str], words: Sequence[Sequence[LabelWord]]) -> tuple[tuple[int, ...], ...]:
        """Each label's ids, or an error that shows how a word is split."""
        owners: dict[int, str] = {}
        for label, own in zip(labels, words, strict=True):
            for word in own:
                token = self.label_id(label, word)
                if owners.setdefault(token, label) != label:
                    raise InputError(
                        f"the labels {owners[token]!r} and {label!r} have the same piece, {self.piece(token)!r}. "
                        "Give each its own word."
                    )
        return tuple(tuple(token for token, owner in owners.items() if owner == label) for label in labels)

    def label_id(self, label: str, word: LabelWord) -> int:
        ids = [self._token(self._pieces.piece_to_id(word.text))] if word.exact else self.encode(word.text)
        special = self.special
        if len(ids) == 1 and ids[0] not in (special.start, special.pad, special.end, special.unknown):
            return ids[0]
        pieces = [self.piece(token) for token in self.encode(word.text.replace(WORD_START, " "))]
        raise InputError(
            f"the word {word.text!r} for the label {label!r} must be one piece that the model knows, "
            f"and it splits into {pieces}. Choose a shorter or more common word."
        )

    def _token(self, piece: int) -> int:
        if piece >= self.piece_count:
            return self.added_ids[piece - self.piece_count]
        return self.special.unknown if piece == self.unknown_piece else piece + self.piece_offset
