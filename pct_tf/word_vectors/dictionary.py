"""Bilingual dictionaries in MUSE's format: a word and one translation on each line."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pct_tf.data.text_files import file_blob, open_text, unpacked
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.word_vectors.vectors import WordVectors, spelling


@dataclass(frozen=True)
class Dictionary:
    """Distinct pairs of a source word and a translation. `name` stands for the dictionary in messages."""

    pairs: tuple[tuple[str, str], ...]
    name: str = "the dictionary"

    @property
    def source_words(self) -> set[str]:
        return {word for word, _ in self.pairs}

    def rows(self, source: WordVectors, target: WordVectors) -> np.ndarray:
        """The pairs whose words both have vectors, as rows of the two tables: [pairs, 2]."""
        known = [(source.rows[a], target.rows[b]) for a, b in self.pairs if a in source.rows and b in target.rows]
        backwards = sum(b in source.rows and a in target.rows for a, b in self.pairs)
        if backwards > 2 * len(known):
            raise InputError(
                f"{self.name} seems to run the other way: {len(known)} of its pairs have vectors, and {backwards} "
                "would if its columns were swapped. Its first column must be the language of the source vectors."
            )
        if not known:
            raise InputError(
                f"{self.name}: none of its {len(self.pairs)} pairs has both words in the vectors. "
                "Check that it is for these two languages."
            )
        return np.array(known)


def read_dictionary(path: Path) -> Dictionary:
    """Words may be in any case, and are separated by spaces or a tab. Phrases, which have no vector, are left out."""
    pairs: dict[tuple[str, str], None] = {}
    phrases = 0
    for number, line in enumerate(open_text(unpacked(file_blob(path))).lines(), 1):
        line = line.strip()
        if not line:
            continue
        words = [word.strip() for word in re.split(r"[ \t]*\t[ \t]*" if "\t" in line else " +", line)]
        if len(words) != 2:
            raise InputError(
                f"{path}, line {number}: expected a word and its translation, found {line[:60]!r}. "
                "Give one pair a line, separated by a space or a tab."
            )
        if any(" " in word for word in words):
            phrases += 1
        else:
            pairs[words[0], words[1]] = None
    if phrases:
        notice(f"{path}: {phrases} entries of several words are left out.")
    if not pairs:
        raise InputError(f"{path} holds no word pairs. Expected a word and its translation on each line.")
    sources, targets = map(_spellings, zip(*pairs, strict=True))
    return Dictionary(tuple(dict.fromkeys(zip(sources, targets, strict=True))), str(path))


def _spellings(words: Sequence[str]) -> list[str]:
    """Put one language's words in lower case. Where one in a hundred has İ or ı, I and İ follow the rule of Turkish."""
    composed = [unicodedata.normalize("NFC", word) for word in words]
    is_turkish = 100 * sum("İ" in word or "ı" in word for word in composed) >= len(words)
    return [spelling(word.replace("I", "ı").replace("İ", "i") if is_turkish else word) for word in composed]
