"""Answers for a user's rows, a chunk at a time, with every row kept in its place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import Chunk, some_places, stream_pairs
from pct_tf.data.table import given_languages, take
from pct_tf.documents.search import LONGEST_HYPOTHESIS, LONGEST_PREMISE, TOO_LONG
from pct_tf.errors import InputError
from pct_tf.progress import notice, progress_bar
from pct_tf.runs.trained import Trained
from pct_tf.tasks.task import Task
from pct_tf.training.classifier import label_logits

# Rows predicted at a time. The first are few, so that the first answers come soon.
_FIRST_CHUNK, TRANSFORMER_CHUNK, LEXICAL_CHUNK = 8, 256, 4096


class Answers(NamedTuple):
    # [pairs, labels]
    probabilities: np.ndarray
    # Each is [pairs]. A label is its number.
    labels: np.ndarray
    was_cut: np.ndarray | None
    passages: Sequence[list[list[int]]]
    # Empty if no pair was judged by sentence.
    sentences: Sequence[list[dict[str, Any]]] = ()


@dataclass(frozen=True)
class Answerer:
    """A run or an export, as prediction sees it."""

    task: Task
    # It gets a chunk's usable pairs, and a function to call with the number that it has done.
    answer: Callable[[pd.DataFrame, Callable[[int], object]], Answers]
    chunk_rows: int
    searches: bool
    # A value that changes whenever the answers would.
    identity: object
    # Gives the notices that have gathered.
    finish: Callable[[], object] = int


def run_answerer(trained: Trained, hurry: bool = False) -> Answerer:
    """`hurry` is for a process that predicts only once."""
    trained.folder.trained_model()
    postprocessor, settings = trained.postprocessor(), trained.settings

    def answer(pairs: pd.DataFrame, advance: Callable[[int], object]) -> Answers:
        nonlocal hurry
        trained.predictor().first_is_eager, hurry = hurry, False
        logits, was_cut, passages, sentences = trained.compute(label_logits, pairs, advance)
        languages = given_languages(pairs).tolist()
        sentences = list(map(postprocessor.sentence_verdicts, sentences, languages))
        return Answers(*postprocessor.decide(logits, languages), was_cut, passages, sentences)

    rows = LEXICAL_CHUNK if settings.method.is_lexical else TRANSFORMER_CHUNK
    identity = trained.stamps, settings.method.code, postprocessor.offsets, postprocessor.answer_offsets
    return Answerer(trained.task, answer, rows, settings.search, (identity, postprocessor.threshold), trained.announce)


def predict(trained: Trained, pairs: Any, options: ReadOptions) -> pd.DataFrame:
    answerer = run_answerer(trained)
    results = [result for _, result in answer_chunks(answerer, pairs, options)]
    result = pd.concat(results, ignore_index=True) if results else _results(answerer, None, [])
    return result.set_axis(pairs.index) if isinstance(pairs, pd.DataFrame) and len(pairs) == len(result) else result


def answer_chunks(answerer: Answerer, source: Any, options: ReadOptions) -> Iterator[tuple[Chunk, pd.DataFrame]]:
    """Give each chunk of the input with our results. A row that cannot be answered gets its `problem`."""
    unanswered, first_places, is_first = 0, list[int](), True
    with progress_bar("predicting", unit="pair") as bar:
        for chunk in _short_first(stream_pairs(source, answerer.task, options, chunk_rows=answerer.chunk_rows)):
            chunk = _with_length_problems(chunk) if answerer.searches else chunk
            answers = _answer_usable(answerer, chunk, bar.update, is_first)
            is_first = is_first and answers is None
            places = [place for place, problem in zip(chunk.places, chunk.problems, strict=True) if problem]
            unanswered, first_places = unanswered + len(places), (first_places + places)[:5]
            yield chunk, _results(answerer, answers, chunk.problems)
    answerer.finish()
    if unanswered:
        notice(f"no label for {some_places(chunk.unit, first_places, unanswered)}; each one's `problem` says why.")


def _with_length_problems(chunk: Chunk) -> Chunk:
    limits = {"premise": LONGEST_PREMISE, "hypothesis": LONGEST_HYPOTHESIS, "question": LONGEST_HYPOTHESIS}
    is_long = np.any([chunk.pairs[name].str.len() > most for name, most in limits.items() if name in chunk.pairs], 0)
    problems = [TOO_LONG if long and not other else other for other, long in zip(chunk.problems, is_long, strict=True)]
    return replace(chunk, problems=problems)


def _answer_usable(
    answerer: Answerer, chunk: Chunk, advance: Callable[[int], object], is_first: bool
) -> Answers | None:
    """Answer the rows that have no problem. A language that the model refuses becomes the problem of its rows."""
    if not (usable := np.array([problem is None for problem in chunk.problems], bool)).any():
        return None
    try:
        return answerer.answer(take(chunk.pairs, usable), advance)
    except InputError:
        groups, refused = (
            chunk.pairs[usable].groupby(["premise_language", "language"]).groups.values(),
            dict[int, str](),
        )
        for rows in groups:
            try:
                answerer.answer(take(chunk.pairs, rows[:1]), int)
            except InputError as error:
                refused |= dict.fromkeys(rows, str(error))
        # If no row has been answered, it is the model or the whole file that is wrong.
        if not refused or (len(refused) == usable.sum() and is_first):
            raise
    for row, problem in refused.items():
        chunk.problems[row] = problem
    return _answer_usable(answerer, chunk, advance, is_first)


def _results(answerer: Answerer, answers: Answers | None, problems: list[str | None]) -> pd.DataFrame:
    """`answers` are those of the rows with no problem."""
    usable, labels = np.array([problem is None for problem in problems], bool), answerer.task.labels
    probabilities, names = np.full((len(usable), len(labels)), np.nan), np.full(len(usable), None)
    was_cut = np.zeros(len(usable), bool)
    if answers is not None:
        probabilities[usable], names[usable] = answers.probabilities, np.array(labels, object)[answers.labels]
        if answers.was_cut is None:
            was_cut = np.full(len(usable), None)
        else:
            was_cut[usable] = answers.was_cut

    def in_place(lists: Sequence[list[Any]]) -> pd.Series:
        found = iter(lists)
        return pd.Series([next(found, []) if is_usable else [] for is_usable in usable], dtype=object)

    columns = {
        "label": pd.Series(names, dtype=object),
        **{f"probability_{label}": probabilities[:, index].round(7) for index, label in enumerate(labels)},
        "problem": pd.Series(problems, dtype=object),
        "cut": was_cut,
        "passages": in_place(answers.passages if answers else ()),
    }
    if answerer.searches:
        columns["sentences"] = in_place(
            [[_named(each, labels) for each in own] for own in answers.sentences] if answers else ()
        )
    return pd.DataFrame(columns)


def _named(sentence: dict[str, Any], labels: Sequence[str]) -> dict[str, Any]:
    chances = sentence["probabilities"]
    return sentence | {"probabilities": chances and dict(zip(labels, chances, strict=True))}


def _short_first(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for number, chunk in enumerate(chunks):
        yield from chunk.split(_FIRST_CHUNK) if number == 0 and len(chunk.problems) > _FIRST_CHUNK else [chunk]
