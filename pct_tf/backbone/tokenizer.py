"""XLM-R's vocabulary: its ids, its pieces and the check of label words. No TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from pct_tf.errors import InputError
from pct_tf.tasks import LabelWord

START, PAD, END, UNKNOWN = 0, 1, 2, 3
WORD_START = "▁"


class Tokenizer:
    """An id is SentencePiece's plus one, except that its unknown piece, 0, is 3. The mask comes after them all."""

    def __init__(self, model_file: Path) -> None:
        self.model = model_file.read_bytes()
        try:
            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=self.model)
        except RuntimeError as error:
            raise InputError(f"{model_file} is not a SentencePiece model.") from error
        self.mask = self._pieces.get_piece_size() + 1

    def encode(self, text: str, starts_word: bool = True) -> list[int]:
        """With `starts_word` false, the ids of text that is joined to what stands before it, as `?` is to a word."""
        if starts_word:
            return [_shifted(piece) for piece in self._pieces.encode(text)]
        # SentencePiece marks the start of any text as a word's start. A character that it cannot know takes the mark.
        ids = self.encode("\U0010fffd" + text)
        return ids[ids.index(UNKNOWN) + 1 :]

    def piece(self, token: int) -> str:
        if token < 0:
            return f"<soft{-token}>"
        special = {START: "<s>", PAD: "<pad>", END: "</s>", UNKNOWN: "<unk>", self.mask: "<mask>"}
        return special.get(token) or self._pieces.id_to_piece(token - 1)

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
        ids = [_shifted(self._pieces.piece_to_id(word.text))] if word.exact else self.encode(word.text)
        if len(ids) == 1 and ids[0] > UNKNOWN:
            return ids[0]
        pieces = [self.piece(token) for token in self.encode(word.text.replace(WORD_START, " "))]
        raise InputError(
            f"the word {word.text!r} for the label {label!r} must be one piece that the model knows, "
            f"and it splits into {pieces}. Choose a shorter or more common word."
        )


def _shifted(piece: int) -> int:
    return UNKNOWN if piece == 0 else piece + 1
