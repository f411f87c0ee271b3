"""Word translation by retrieval: the measure of an alignment."""

from dataclasses import dataclass

from pct_tf.errors import InputError, option
from pct_tf.word_vectors.dictionary import Dictionary
from pct_tf.word_vectors.neighbours import csls_nearest, nearest
from pct_tf.word_vectors.vectors import WordVectors, spelling

RANKS = (1, 5, 10)


@dataclass(frozen=True)
class Retrieval:
    """Precision at each rank, over the covered words: those with a vector, and a translation that has one.

    That is MUSE's count. fastText counts the other words as wrong: its figure is precision times coverage.
    """

    words: int
    covered: int
    coverage: float
    # What a target drawn at random would score at rank 1.
    chance: float
    nearest_neighbour: dict[str, float]
    csls: dict[str, float]


def check_dimensions(source: WordVectors, target: WordVectors) -> None:
    if source.dimension != target.dimension:
        raise InputError(
            f"the source vectors have {source.dimension} dimensions and the target vectors {target.dimension}. "
            f"Train both with the same {option('dimension')}."
        )


def evaluate_retrieval(source: WordVectors, target: WordVectors, dictionary: Dictionary) -> Retrieval:
    """Score each distinct source word of the dictionary once; any of its translations counts. `source` is mapped."""
    check_dimensions(source, target)
    answers: dict[int, set[str]] = {}
    for source_row, target_row in dictionary.rows(source, target).tolist():
        answers.setdefault(source_row, set()).add(spelling(target.words[target_row]))

    def precision(ranked: list[list[int]]) -> dict[str, float]:
        hits = [
            [spelling(target.words[row]) in right for row in rows]
            for rows, right in zip(ranked, answers.values(), strict=True)
        ]
        return {f"P@{rank}": sum(any(row[:rank]) for row in hits) / len(hits) for rank in RANKS}

    queries = source.matrix[list(answers)]
    words = len(dictionary.source_words)
    return Retrieval(
        words=words,
        covered=len(answers),
        coverage=len(answers) / words,
        chance=sum(map(len, answers.values())) / len(answers) / len(target),
        nearest_neighbour=precision(nearest(queries, target.matrix, max(RANKS))[1].tolist()),
        csls=precision(csls_nearest(queries, target.matrix, source.matrix, max(RANKS))[1].tolist()),
    )
