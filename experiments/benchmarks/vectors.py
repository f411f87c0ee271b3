"""Time and peak memory of the vector tools at the size of fastText's published tables: 200,000 x 300 a side.

    python -m experiments.benchmarks.vectors

The vectors are a planted rotation under noise. Each piece runs in a process of its own, so that its peak memory is its
own. The CSLS evaluation is most of the time: 24 TFLOP, or about three minutes on two cores.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np

from pct_tf.training.runtime import peak_memory_gb
from pct_tf.word_vectors import neighbours
from pct_tf.word_vectors.alignment import AlignmentSettings, align
from pct_tf.word_vectors.dictionary import Dictionary
from pct_tf.word_vectors.retrieval import evaluate_retrieval
from pct_tf.word_vectors.vector_files import read_vectors, write_vectors
from pct_tf.word_vectors.vectors import WordVectors, unit_length

Figures = dict[str, float]
DIMENSION = 300


def _tables(words: int) -> tuple[WordVectors, WordVectors]:
    generator = np.random.default_rng(0)
    rotation = np.linalg.qr(generator.standard_normal((DIMENSION, DIMENSION), np.float32))[0]
    source = unit_length(generator.standard_normal((words, DIMENSION), np.float32))
    target = generator.standard_normal(source.shape, np.float32)
    target *= DIMENSION**-0.5
    target += source @ rotation
    names = [f"w{row}" for row in range(words)]
    return WordVectors(names, source), WordVectors(names, unit_length(target))


def _dictionaries(table: WordVectors) -> tuple[Dictionary, Dictionary]:
    """Of MUSE's sizes: 5,000 words to fit and the next 1,500 to test."""
    fitted = min(5000, len(table) // 2)
    pairs = tuple((word, word) for word in table.words[: fitted + 1500])
    return Dictionary(pairs[:fitted]), Dictionary(pairs[fitted:])


@contextmanager
def _counting_operations() -> Iterator[list[int]]:
    """The floating-point operations of each product that the neighbour search makes."""
    counts, matmul = [], np.matmul

    def counted(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> np.ndarray:
        counts.append(2 * out.size * len(right))
        return matmul(left, right, out=out)

    with mock.patch.object(neighbours.np, "matmul", counted):
        yield counts


def _numpy_rate() -> Figures:
    """The median rate of a large square product."""
    matrix = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
    out, seconds = np.empty_like(matrix), []
    for _ in range(3):
        start = time.perf_counter()
        np.matmul(matrix, matrix, out=out)
        seconds.append(time.perf_counter() - start)
    return {"gflops": 2 * 4096**3 / float(np.median(seconds)) / 1e9}


def _procrustes(words: int) -> Figures:
    source, target = _tables(words)
    train, test = _dictionaries(source)
    with _counting_operations() as counts:
        start = time.perf_counter()
        mapped, _ = align(source, target, train, AlignmentSettings("procrustes"))
        precision = evaluate_retrieval(mapped, target, test).csls["P@1"]
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "gflops": sum(counts) / seconds / 1e9, "precision_at_1": precision}


def _rcsls(words: int) -> Figures:
    """One step: a later one needs no more memory than the first."""
    source, target = _tables(words)
    start = time.perf_counter()
    align(source, target, _dictionaries(source)[0], AlignmentSettings("rcsls", rounds=1))
    return {"first_step_seconds": time.perf_counter() - start}


def _write(words: int, path: Path) -> Figures:
    table, start = _tables(words)[0], time.perf_counter()
    write_vectors(table, path)
    return {"seconds": time.perf_counter() - start}


def _load(path: Path) -> Figures:
    start = time.perf_counter()
    read_vectors(path)
    return {"seconds": time.perf_counter() - start}


def _in_child(name: str, piece: Callable[..., Figures], *arguments: object) -> Figures:
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        figures = child.submit(piece, *arguments).result()
        figures["peak_gb"] = child.submit(peak_memory_gb).result()
    return {f"{name}_{key}": value for key, value in figures.items()}


def measure(words: int = 200_000) -> Figures:
    """`procrustes_csls_share_of_numpy` divides the products' operations by all the time taken, sorting included."""
    figures = {"numpy_gflops": _in_child("numpy", _numpy_rate)["numpy_gflops"]}
    figures |= _in_child("procrustes_csls", _procrustes, words)
    figures["procrustes_csls_share_of_numpy"] = figures["procrustes_csls_gflops"] / figures["numpy_gflops"]
    figures |= _in_child("rcsls", _rcsls, words)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.vec"
        figures["vec_write_seconds"] = _in_child("vec_write", _write, words, path)["vec_write_seconds"]
        figures |= _in_child("vec_load", _load, path)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
