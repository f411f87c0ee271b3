"""Answers for a user's rows, a chunk at a time, with every row kept in its place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import Chunk, stream_pairs
from pct_tf.progress import notice, progress_bar
from pct_tf.runs.trained import Trained
from pct_tf.tasks.task import Task
from pct_tf.training.classifier import label_logits

# Rows predicted at a time. The first are few, so that the first answers come soon.
_FIRST_CHUNK, _TRANSFORMER_CHUNK, _LEXICAL_CHUNK = 8, 256, 4096


class Answers(NamedTuple):
    # [pairs, labels]
    probabilities: np.ndarray
    # Each is [pairs]. A label is its number.
    labels: np.ndarray
    was_cut: np.ndarray | None
    passages: Sequence[list[list[int]]]


def predict(trained: Trained, pairs: Any, options: ReadOptions) -> pd.DataFrame:
    labels, results = trained.task.labels, [result for _, result in predict_chunks(trained, pairs, options)]
    result = pd.concat(results, ignore_index=True) if results else _results(labels, None, [])
    return result.set_axis(pairs.index) if isinstance(pairs, pd.DataFrame) and len(pairs) == len(result) else result


def predict_chunks(
    trained: Trained, source: Any, options: ReadOptions, hurry: bool = False
) -> Iterator[tuple[Chunk, pd.DataFrame]]:
    """Give each chunk of the input with our results. `hurry` is for a process that predicts only once."""
    trained.folder.trained_model()
    postprocessor = trained.postprocessor()

    def answer(pairs: pd.DataFrame, advance: Callable[[int], object]) -> Answers:
        nonlocal hurry
        trained.predictor().first_is_eager, hurry = hurry, False
        logits, was_cut, passages = trained.compute(label_logits, pairs, advance)
        return Answers(*postprocessor.decide(logits, pairs["language"]), was_cut, passages)

    rows = _LEXICAL_CHUNK if trained.settings.method.is_lexical else _TRANSFORMER_CHUNK
    yield from answer_chunks(answer, trained.task, source, options, rows)
    trained.announce()


def answer_chunks(
    answer: Callable[[pd.DataFrame, Callable[[int], object]], Answers],
    task: Task,
    source: Any,
    options: ReadOptions,
    rows: int = _TRANSFORMER_CHUNK,
) -> Iterator[tuple[Chunk, pd.DataFrame]]:
    """`answer` gets a chunk's usable pairs, and a function to call with the number that it has done."""
    unanswered = 0
    with progress_bar("predicting", unit="pair") as bar:
        for chunk in _short_first(stream_pairs(source, task, options, chunk_rows=rows)):
            usable = np.array([problem is None for problem in chunk.problems], bool)
            answers = answer(chunk.pairs[usable].reset_index(drop=True), bar.update) if usable.any() else None
            unanswered += int((~usable).sum())
            yield chunk, _results(task.labels, answers, chunk.problems)
    if unanswered:
        notice(f"{unanswered:,} rows have no label; each one's `problem` says why.")


def _results(labels: Sequence[str], answers: Answers | None, problems: list[str | None]) -> pd.DataFrame:
    """`answers` are those of the rows with no problem."""
    usable = np.array([problem is None for problem in problems], bool)
    probabilities, names = np.full((len(usable), len(labels)), np.nan), np.full(len(usable), None)
    was_cut, found = np.zeros(len(usable), bool), iter(answers.passages if answers else ())
    if answers is not None:
        probabilities[usable], names[usable] = answers.probabilities, np.array(labels, object)[answers.labels]
        if answers.was_cut is None:
            was_cut = np.full(len(usable), None)
        else:
            was_cut[usable] = answers.was_cut
    return pd.DataFrame(
        {
            "label": pd.Series(names, dtype=object),
            **{f"probability_{label}": probabilities[:, index].round(7) for index, label in enumerate(labels)},
            "problem": pd.Series(problems, dtype=object),
            "cut": was_cut,
            "passages": pd.Series([next(found) if is_usable else [] for is_usable in usable], dtype=object),
        }
    )


def _short_first(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for number, chunk in enumerate(chunks):
        yield from chunk.split(_FIRST_CHUNK) if number == 0 and len(chunk.problems) > _FIRST_CHUNK else [chunk]
