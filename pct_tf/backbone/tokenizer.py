"""A model's vocabulary: its ids, its pieces and the check of label words. No TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from pct_tf.backbone.architecture import Architecture
from pct_tf.errors import InputError
from pct_tf.tasks import LabelWord

WORD_START = "▁"


class Tokenizer:
    """A SentencePiece model, with the ids that an architecture gives its pieces. The mask comes after them all."""

    def __init__(self, model_file: Path, architecture: Architecture) -> None:
        self.file_content = model_file.read_bytes()
        try:
            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=self.file_content)
        except RuntimeError as error:
            raise InputError(f"{model_file} is damaged, or is no SentencePiece model. Get it again.") from error
        self.special, self.piece_offset = architecture.special, architecture.piece_offset
        self.unknown_piece = self._pieces.unk_id()
        self.mask = self._pieces.get_piece_size() + self.piece_offset

    def encode(self, text: str, starts_word: bool = True) -> list[int]:
        """With `starts_word` false, the ids of text that is joined to what stands before it, as `?` is to a word."""
        if starts_word:
            return [self._token(piece) for piece in self._pieces.encode(text)]
        # An unknown character in front absorbs SentencePiece's word-start mark, and is then dropped.
        ids = self.encode("\U0010fffd" + text)
        return ids[ids.index(self.special.unknown) + 1 :]

    def piece(self, token: int) -> str:
        if token < 0:
            return f"<soft{-token}>"
        ids = self.special
        names = {ids.start: "<s>", ids.pad: "<pad>", ids.end: "</s>", ids.unknown: "<unk>", self.mask: "<mask>"}
        return names.get(token) or self._pieces.id_to_piece(token - self.piece_offset)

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
        return self.special.unknown if piece == self.unknown_piece else piece + self.piece_offset
