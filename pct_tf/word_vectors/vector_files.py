"""Reading and writing word vectors: `.vec` text, plain or packed, and the `.bin` files of fastText and word2vec."""

import gzip
import re
import struct
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pct_tf.data.text_files import UNDECODED_BYTE, file_blob, open_text, unpacked
from pct_tf.errors import InputError, import_extra, option
from pct_tf.progress import notice, progress_bar
from pct_tf.storage import replacing
from pct_tf.word_vectors.vectors import MAX_WORDS, WordVectors, unit_length

LINES_AT_ONCE = 5000
# A line's number, its word, and the text of its numbers.
Entry = tuple[int, str, str]


def read_vectors(path: Path, max_words: int = MAX_WORDS) -> WordVectors:
    """The first `max_words` vectors of a file, at unit length. Of a word that comes twice, the first is kept."""
    if max_words < 1:
        raise InputError(f"{option('max_words')} must be 1 or more, not {max_words}.")
    if path.name.lower().endswith((".bin", ".bin.gz")):
        return _read_model(path, max_words)
    words: list[str] = []
    blocks: list[np.ndarray] = []
    undecoded: list[int] = []
    entries = islice(_entries(path, undecoded), max_words)
    with progress_bar(f"reading {path.name}", unit=" words") as bar:
        while block := list(islice(entries, LINES_AT_ONCE)):
            words += [word for _, word, _ in block]
            blocks.append(unit_length(_numbers(block, path)))
            bar.update(len(block))
    if undecoded:
        notice(
            f"{path}: left out the words that are blank or not UTF-8, {len(undecoded):,} from line {undecoded[0]} on."
        )
    if not words:
        raise InputError(f"{path} holds no vectors. Expected a word and its numbers on each line.")
    return WordVectors(words, np.concatenate(blocks))


def _entries(path: Path, undecoded: list[int]) -> Iterator[Entry]:
    """The file's distinct words in order. The line of each word that is blank or not UTF-8 goes into `undecoded`."""
    # fastText cuts words at any byte, so a published file may hold a few that are not UTF-8.
    text = open_text(unpacked(file_blob(path), ".vec"), "utf-8", errors="surrogateescape")
    lines = ((number, line.rstrip("\r\n")) for number, line in enumerate(text.lines(), 1) if line.strip())
    first = next(lines, None)
    if first is None:
        return
    fields = _fields(first[1])
    if len(fields) == 2 and all(field.isdecimal() for field in fields):
        promised, dimension = map(int, fields)
    else:
        promised, dimension, lines = 0, len(fields) - 1, chain([first], lines)  # type: ignore[assignment]
    seen: set[str] = set()
    number = count = 0
    for number, line in lines:
        count += 1
        is_blank = line.startswith(" ") and len(_fields(line)) == dimension
        word, numbers = ("", "") if is_blank else _split_entry(line, dimension, f"{path}, line {number}")
        if is_blank or UNDECODED_BYTE.search(word):
            undecoded.append(number)
        elif word not in seen:
            seen.add(word)
            yield number, word, numbers
    if count < promised:
        raise InputError(
            f"{path} ends at line {number or 1}, after {count} of the {promised} vectors that its first line promises. "
            "Download it again or, if you shortened it yourself, delete the first line."
        )
    if repeats := count - len(undecoded) - len(seen):
        notice(f"{path}: {repeats} lines repeat a word; the first vector of each is kept.")


def _fields(line: str) -> list[str]:
    """Not `str.split()`, which also splits at the no-break spaces that published words hold."""
    return list(filter(None, line.replace("\t", " ").split(" ")))


def _split_entry(line: str, dimension: int, place: str) -> tuple[str, str]:
    word, _, numbers = line.rstrip(" ").partition(" ")
    if numbers.count(" ") + 1 != dimension or not word or not numbers or "\t" in line or "  " in numbers:
        word, *fields = _fields(line)
        if len(fields) != dimension or not fields:
            raise InputError(
                f"{place}: expected a word and {dimension or 'its'} numbers, found {len(fields)} after {word[:30]!r}. "
                "If the file was cut off, download it again; otherwise mend or delete the line."
            )
        numbers = " ".join(fields)
    return word, numbers


def _parse(texts: list[str]) -> np.ndarray | None:
    try:
        matrix = np.loadtxt(texts, np.float32, delimiter=" ", comments=None, ndmin=2)
    except ValueError:
        return None
    return matrix if np.isfinite(matrix).all() else None


def _numbers(block: list[Entry], path: Path) -> np.ndarray:
    matrix = _parse([numbers for _, _, numbers in block])
    if matrix is None:
        number, word, numbers = next(entry for entry in block if _parse([entry[2]]) is None)
        value = next(value for value in numbers.split(" ") if _parse([value]) is None)
        raise InputError(
            f"{path}, line {number}: expected numbers such as -0.25 after {word[:30]!r}, found {value[:30]!r}. "
            "Mend or delete the line."
        )
    return matrix


def _read_model(path: Path, max_words: int) -> WordVectors:
    fasttext = import_extra("gensim.models.fasttext", "lexical")
    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file.")
    try:
        # An absolute path, since gensim would download anything that looks like an address.
        if re.match(rb"\d+ \d+ ?\r?\n", unpacked(file_blob(path)).start(32)):
            read = import_extra("gensim.models", "lexical").KeyedVectors.load_word2vec_format
            model = read(str(path.absolute()), binary=True, limit=max_words, unicode_errors="replace")
        else:
            model = fasttext.load_facebook_vectors(str(path.absolute()))
    except NotImplementedError as error:
        raise InputError(
            f"{path} has a word that starts with __label__, because it is a classifier or its text held one, and "
            "gensim reads no such model. Give the .vec file that fastText wrote beside it."
        ) from error
    except (AssertionError, EOFError, MemoryError, OSError, ValueError, struct.error) as error:
        raise InputError(
            f"{path} cannot be read as a fastText skip-gram or CBOW model, or as word2vec's vectors ({error}). "
            "Download it again, or give the .vec file."
        ) from error
    words = [word for word in model.index_to_key[:max_words] if word is not None]  # gensim pads for a repeated word
    return WordVectors(words, unit_length(model.vectors[: len(words)]))


def check_destination(path: Path) -> None:
    """Refuse a path that `write_vectors` could not serve, before the work that it would lose."""
    if not path.name.endswith((".vec", ".vec.gz")):
        raise InputError(f"cannot write {path}: vectors are written as text, so end the name with .vec or .vec.gz.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_vectors(vectors: WordVectors, path: Path) -> None:
    """Write fastText's text format, gzipped if the name ends with `.gz`."""
    check_destination(path)
    numbers = " %.5f" * vectors.dimension + "\n"
    with (
        replacing(path) as partial,
        gzip.open(partial, "wb", compresslevel=1) if path.suffix == ".gz" else partial.open("wb") as file,
    ):
        file.write(f"{len(vectors)} {vectors.dimension}\n".encode())
        for word, row in zip(progress_bar(f"writing {path.name}", vectors.words), vectors.matrix, strict=True):
            file.write((word + numbers % tuple(row.tolist())).encode())
