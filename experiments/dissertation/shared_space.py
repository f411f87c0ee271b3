"""Several languages' vectors in one space, made a file at a time so that finished work is kept. No TensorFlow.

FOLDER/unaligned/LANGUAGE.vec   trained on that language's text
FOLDER/ALIGNER/LANGUAGE.vec     mapped to the source language: a folder for `--vectors`
FOLDER/ALIGNER/LANGUAGE.json    the fit, and how well English words retrieve their translations
FOLDER/merged.vec, mixed.vec    the two variants of Dalli's section 4.1, each one table for all languages
"""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.data.fetching import dictionary_path
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.storage import read_versioned_json, replacing, write_json
from pct_tf.word_vectors.alignment import AlignmentSettings, align
from pct_tf.word_vectors.dictionary import read_dictionary
from pct_tf.word_vectors.retrieval import evaluate_retrieval
from pct_tf.word_vectors.skipgram import SkipGramSettings, train_vectors
from pct_tf.word_vectors.vector_files import read_vectors, write_vectors
from pct_tf.word_vectors.vectors import WordVectors

FORMAT_VERSION = 1


def text_files(folder: Path, language: str) -> list[Path]:
    return sorted(path for end in ("txt", "txt.gz") for path in folder.glob(f"[!.]*.{language}.{end}"))


def claim(folder: Path, recipe: Mapping[str, Any]) -> None:
    """Record how the folder's vectors are made, and refuse to add to vectors that were made another way."""
    path = folder / "recipe.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_json(path, {"format_version": FORMAT_VERSION, **recipe})
    before = read_versioned_json(path, FORMAT_VERSION)
    if changes := [
        f"{name} is {before.get(name)!r} there and {value!r} now"
        for name, value in recipe.items()
        if before.get(name) != value
    ]:
        raise InputError(f"{folder} holds other vectors: {'; '.join(changes)}. Choose another --out.")


def write_trained(
    out: Path,
    texts: Sequence[Path],
    sentences: Iterable[str],
    left_out: Iterable[str],
    settings: SkipGramSettings,
    threads: int | None,
) -> None:
    """Vectors of the text files and the distinct `sentences`, less every line that is one of `left_out`."""
    notice(f"training {out}")
    with tempfile.TemporaryDirectory(prefix="pct-vectors-") as folder:
        more = Path(folder, "sentences.txt")
        more.write_text("".join(f"{sentence}\n" for sentence in dict.fromkeys(sentences)), encoding="utf-8")
        write_vectors(train_vectors([*texts, more], settings, threads, left_out), out)


def align_languages(
    files: Mapping[str, Path], source_language: str, data_dir: str | Path, settings: AlignmentSettings, out: Path
) -> dict[str, dict[str, Any]]:
    """Map each other language by MUSE's training dictionary, and give its record with scores on the test one."""
    out.mkdir(parents=True, exist_ok=True)
    common = files[source_language]
    if not (out / common.name).exists():
        with replacing(out / common.name) as partial:
            shutil.copyfile(common, partial)
    records = {language: out / f"{language}.json" for language in files if language != source_language}
    for language, path in records.items():
        if path.exists() and path.with_suffix(".vec").exists():
            continue
        notice(f"aligning {language} by {settings.method}")
        train = read_dictionary(dictionary_path(data_dir, language, source_language, "train"))
        test = read_dictionary(dictionary_path(data_dir, source_language, language, "test"))
        target = read_vectors(common)
        mapped, fit = align(read_vectors(files[language]), target, train, settings)
        write_vectors(mapped, path.with_suffix(".vec"))
        sizes = {"source_words": len(mapped), "target_words": len(target)}
        # Among vectors of unit length, the nearest by cosine are the nearest by Euclidean distance.
        retrieval = asdict(evaluate_retrieval(target, mapped, test))
        write_json(path, {"format_version": FORMAT_VERSION, **sizes, "fit": fit, "retrieval": retrieval})
    return {language: read_versioned_json(path, FORMAT_VERSION) for language, path in records.items()}


def write_merged(files: Iterable[Path], out: Path) -> None:
    """Append aligned tables into one. A word that two languages spell alike keeps the first one's vector."""
    tables = list(map(read_vectors, files))
    rows = {word: table.matrix[row] for table in reversed(tables) for word, row in table.rows.items()}
    write_vectors(WordVectors(list(rows), np.stack(list(rows.values()))), out)
