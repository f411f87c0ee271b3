"""The aligned vectors of all of a run's languages, as one table. No TensorFlow."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.tasks.languages import normalize_language
from pct_tf.word_vectors.vector_files import read_vectors
from pct_tf.word_vectors.vectors import MAX_WORDS, WordVectors, unit_length
from pct_tf.word_vectors.words import check_spaced_language

PADDING = 0
# As in Parikh et al. (2016), a word with no vector is hashed to a random one, so that it still matches itself.
UNKNOWN_ROWS = 1000
FIRST_WORD_ROW = 1 + UNKNOWN_ROWS

# fr.vec, and the names under which fastText and MUSE publish: wiki.fr.align.vec, wiki.multi.fr.vec, cc.fr.300.vec.gz
_FILE_NAME = re.compile(
    r"(?:wiki\.multi\.|wiki\.|cc\.)?([a-z]{2,3})(?:\.align|\.\d+)?\.(?:vec\.zip|(?:vec|bin)(?:\.gz)?)"
)
_FEWEST_SHARED_WORDS = 50
# Stands for the language of a table that serves them all. It may hold the words of ten.
ANY_LANGUAGE = "*"


@dataclass(frozen=True, eq=False)
class VectorTable:
    """`matrix` has a row of zeros for padding, the rows for unknown words, and then each language's `words` in turn."""

    words: dict[str, list[str]]
    matrix: np.ndarray

    def of_language(self, language: str) -> np.ndarray:
        earlier = list(self.words.values())[: list(self.words).index(language)]
        start = FIRST_WORD_ROW + sum(map(len, earlier))
        return self.matrix[start : start + len(self.words[language])]


def vector_files(folder: Path, source_language: str) -> dict[str, Path]:
    """The file of each language, the source language first."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Give one that holds {source_language}.vec and other languages' files."
        )
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if match := _FILE_NAME.fullmatch(path.name.lower()):
            check_spaced_language(code := normalize_language(match[1]))
            if files.setdefault(code, path) != path:
                raise InputError(f"{files[code]} and {path.name} are both for {code}. Keep the aligned one.")
        elif ".vec" in path.suffixes:
            notice(f"left out {path}: its name gives no language, as fr.vec does.")
    if source_language not in files:
        raise InputError(
            f"{folder} has no vectors for {source_language}, the task's source language. "
            f"Make them with: pct vectors train TEXT --out {folder / source_language}.vec"
        )
    return {source_language: files.pop(source_language), **files}


def read_table(folder: Path, source_language: str) -> VectorTable:
    """Read a folder with a file for each language, or one file for all."""
    source_language, most = (ANY_LANGUAGE, 10 * MAX_WORDS) if folder.is_file() else (source_language, MAX_WORDS)
    files = {source_language: folder} if folder.is_file() else vector_files(folder, source_language)
    source = read_vectors(files[source_language], most)
    unknown = unit_length(np.random.default_rng(0).normal(size=(UNKNOWN_ROWS, source.dimension)))
    words, blocks = {}, [np.zeros((1, source.dimension), np.float32), unknown]
    for language, path in files.items():
        vectors = source if language == source_language else read_vectors(path)
        _check_aligned(vectors, source, path, files[source_language])
        words[language] = list(vectors.rows)
        blocks.append(vectors.matrix[list(vectors.rows.values())])
    return VectorTable(words, np.concatenate(blocks))


def _check_aligned(vectors: WordVectors, source: WordVectors, path: Path, source_path: Path) -> None:
    if vectors.dimension != source.dimension:
        raise InputError(
            f"{path} has {vectors.dimension} dimensions and {source_path.name} has {source.dimension}. "
            "Train all languages with the same dimension, and align them."
        )
    # Names, numbers and punctuation are spelled alike in both, and only an alignment brings them together.
    shared = np.array([(row, source.rows[word]) for word, row in vectors.rows.items() if word in source.rows][:5000])
    if len(shared) >= _FEWEST_SHARED_WORDS:
        cosine = np.einsum("ij,ij->i", vectors.matrix[shared[:, 0]], source.matrix[shared[:, 1]]).mean()
        if cosine < 0.1:
            raise InputError(
                f"{path} does not seem to be aligned with {source_path.name}: the words that they share have a mean "
                f"cosine of {cosine:.2f}. Map it with `pct vectors align`."
            )
