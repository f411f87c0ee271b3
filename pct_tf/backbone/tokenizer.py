"""What the package asks of any tokenizer, and the check of label words. No TensorFlow."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.errors import InputError
from pct_tf.storage import write_bytes
from pct_tf.tasks.processing import Encode
from pct_tf.tasks.task import LabelWord
from pct_tf.tasks.task_file import BUILT_IN, load_task


@dataclass(frozen=True)
class SpecialIds:
    start: int
    pad: int
    end: int
    unknown: int
    # What stands between two sentences.
    separator: tuple[int, ...]


class Tokenizer(ABC):
    """No text gives a special id but `unknown`, even if it spells one."""

    special: SpecialIds
    mask: int
    # One more than the highest id.
    size: int
    encode: Encode
    # For an export's predict.py: the name and content of its tokenizer's file, and the library that reads it.
    export_file: tuple[str, bytes]
    library: str

    @property
    def tokens(self) -> dict[str, Any]:
        """The value of `Preprocessor.tokens`."""
        return {"start": self.special.start, "end": self.special.end, "pad": self.special.pad, "mask": self.mask}

    @abstractmethod
    def graph_encoder(self) -> Any:
        """Make a tf.Module that does as `encode` does: a vector of strings to ragged int32 ids."""

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """Give the files from which this tokenizer loads again, by name."""

    @abstractmethod
    def for_transformers(self, tokenizer_class: Any, folder: Path) -> Any:
        """Make the equal tokenizer of transformers, writing any file that it needs into `folder`."""

    @abstractmethod
    def surprisals(self, embeddings: int) -> np.ndarray:
        """Give for each id minus the log of its probability in text."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def _spelling(self, token: int) -> str: ...

    @abstractmethod
    def _piece_id(self, piece: str) -> int: ...

    def encode_joined(self, text: str) -> list[int]:
        """Tokenize text that follows a word with no space between them, as `?` does."""
        return self.encode(text)

    def piece(self, token: int) -> str:
        return f"<soft{-token}>" if token < 0 else self._spelling(token)

    def save(self, folder: Path) -> None:
        for name, content in self.files().items():
            write_bytes(folder / name, content)

    def label_ids(self, labels: Sequence[str], words: Sequence[Sequence[LabelWord]]) -> tuple[tuple[int, ...], ...]:
        """Find each label's ids, or raise an error that shows how a word is split."""
        owners: dict[int, str] = {}
        for label, own in zip(labels, words, strict=True):
            for word in self.adapted_words(own):
                token = self.label_id(label, word)
                if owners.setdefault(token, label) != label:
                    raise InputError(
                        f"the labels {owners[token]!r} and {label!r} have the same piece, {self.piece(token)!r}. "
                        "Give each its own word."
                    )
        return tuple(tuple(token for token, owner in owners.items() if owner == label) for label in labels)

    def adapted_words(self, words: Sequence[LabelWord]) -> Sequence[LabelWord]:
        """Fit a label's built-in words, which were chosen for XLM-R, to this vocabulary. A user's stay as they are.

        One that is no piece here is capitalised, as mBERT has `Yes` and no `yes`, or else left out of its list.
        """
        if tuple(words) not in _built_in_words():
            return words
        forms = ((word, LabelWord(word.text.capitalize())) for word in words)
        found = (next((form for form in own if self.single_id(form) is not None), None) for own in forms)
        return list(filter(None, found)) or words

    def single_id(self, word: LabelWord) -> int | None:
        """Find a word's id, if it is one piece that the model knows."""
        ids, special = [self._piece_id(word.text)] if word.exact else self.encode(word.text), self.special
        is_single = len(ids) == 1 and ids[0] not in (
            special.start,
            special.pad,
            special.end,
            special.unknown,
            self.mask,
        )
        return ids[0] if is_single else None

    def label_id(self, label: str, word: LabelWord) -> int:
        if (token := self.single_id(word)) is not None:
            return token
        raise InputError(
            f"the word {word.text!r} for the label {label!r} must be one piece that the model knows, and it splits "
            f"into {list(map(self.piece, self.encode(word.text)))}. Choose a shorter or more common word."
        )


@functools.cache
def _built_in_words() -> set[tuple[LabelWord, ...]]:
    return {words for name in BUILT_IN for prompt in load_task(name).prompts.values() for words in prompt.words}
