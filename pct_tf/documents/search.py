"""Searching a long premise for the sentences that bear on the hypothesis, in NumPy. docs/documents.md has the method.

Exports ship this file, with the neighbours that it imports. Scores are rounded to whole numbers, so that this and
graph_search.py break ties alike.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pct_tf.documents.sentences import sentence_spans
from pct_tf.errors import InputError
from pct_tf.tasks.processing import Encode, Preprocessor, Search

LONGEST_PREMISE, LONGEST_HYPOTHESIS = 500_000, 10_000
TOO_LONG = (
    f"a premise may have {LONGEST_PREMISE:,} characters, and a hypothesis {LONGEST_HYPOTHESIS:,}. Split the longer text"
)
# A premise with this many characters for each token of a question counts as long without being tokenized.
SURELY_LONG = 32
# The fewest characters of a sentence. A scrap of a claim could not be judged alone.
SHORTEST_SENTENCE, SHORTEST_CLAIM = 12, 30
# More tokens than these find more of the evidence, but the model judges no better for them.
GATHERED_TOKENS = 200
# In thousandths of a cosine. If no sentence stands out by this much on the embeddings, the model's states are used.
PLAIN_MATCH = 160
# The share of a match that still counts once another sentence has made it, so that a second mention is read too.
REPEATED = 0.25
# What a sentence gains by each chosen neighbour, which may hold the name behind its pronoun.
NEIGHBOUR = 0.3
# A sentence is read only if it adds this share to the match so far. More text on the claim's subject makes the model
# accept claims that it does not support.
LEAST_ADDED = 0.1

# From the ids of some texts to their tokens' vectors, end to end. [tokens, hidden]
Vectors = Callable[[Sequence[Sequence[int]]], np.ndarray]


class Focus(NamedTuple):
    # A premise and a hypothesis for each question: the pair itself, or one for each sentence of its claim.
    questions: list[tuple[str, str]]
    # The [start, end] of the premise's characters that they hold. Empty if the premise was not searched.
    passages: list[list[int]]


class Searcher:
    """`embeddings` are a table's rows. `states` come from the model's lower layers, and cost far more."""

    def __init__(self, preprocessor: Preprocessor, encode: Encode, embeddings: Vectors, states: Vectors) -> None:
        self.preprocessor, self.encode, self.embeddings, self.states = preprocessor, encode, embeddings, states
        self._latest: _Document | None = None

    def focus(self, pairs: Sequence[Sequence[str]], advance: Callable[[int], object] = int) -> list[Focus]:
        """Each pair is a premise, a hypothesis and a language code. Pairs of one premise share the work on it."""
        found = [Focus([(premise, hypothesis)], []) for premise, hypothesis, _ in pairs]
        if not (search := self.preprocessor.search):
            return found
        check_lengths(pairs)
        by_premise: dict[str, list[int]] = {}
        for number, pair in enumerate(pairs):
            if (
                len(pair[0]) > SURELY_LONG * self.preprocessor.max_length
                or self.preprocessor.question(self.encode, *pair).was_cut
            ):
                by_premise.setdefault(pair[0], []).append(number)
        for premise, numbers in by_premise.items():
            if self._latest is None or self._latest.text != premise:
                self._latest = _Document(premise, self, search)
            for number in numbers if self._latest.spans else ():
                found[number] = self._latest.focus(pairs[number][1])
            advance(1)
        return found


class _Document:
    def __init__(self, text: str, searcher: Searcher, search: Search) -> None:
        self.text, self._searcher, self._search = text, searcher, search
        spans = sentence_spans(text, SHORTEST_SENTENCE, search["longest_sentence"])
        encoded = [(span, ids) for span in spans if (ids := searcher.encode(text[slice(*span)]))]
        self.spans, self._lengths = [span for span, _ in encoded], np.array([len(ids) for _, ids in encoded])
        self._ids = [ids[: search["ranked_tokens"]] for _, ids in encoded]
        self._starts = np.cumsum([0, *map(len, self._ids[:-1])])

    def focus(self, hypothesis: str) -> Focus:
        search, questions, read = self._search, [], np.zeros(len(self.spans), bool)
        spans = sentence_spans(hypothesis, SHORTEST_CLAIM, search["longest_sentence"]) if search["support"] else []
        for claim in [hypothesis[slice(*span)] for span in spans] or [hypothesis]:
            ids = self._searcher.encode(claim)
            room = min(GATHERED_TOKENS, max(search["room"] - len(ids), search["room"] // 2))
            chosen = gather(self._matches(ids[: search["ranked_tokens"]]), self._lengths, room)
            questions.append((" ".join(self.text[slice(*self.spans[n])] for n in np.flatnonzero(chosen)), claim))
            read |= chosen
        runs = np.flatnonzero(np.diff(read, prepend=False, append=False)).reshape(-1, 2)
        return Focus(questions, [[self.spans[first][0], self.spans[last - 1][1]] for first, last in runs])

    def _matches(self, claim: list[int]) -> np.ndarray:
        """Find each token's highest cosine in each sentence, in thousandths. [tokens, sentences]"""

        def best(cosines: np.ndarray) -> np.ndarray:
            return np.rint(1000 * np.maximum.reduceat(cosines, self._starts, axis=1)).astype(float)

        words, places = self._words
        matches = best((_unit(self._searcher.embeddings([claim])) @ words.T)[:, places])
        if (matches - matches.mean(1, keepdims=True)).sum(0).max() >= PLAIN_MATCH * len(claim):
            return matches
        if self._lengths.sum() <= self._search["room"] // 2:
            return matches  # every sentence will be read
        return best(_unit(self._searcher.states([claim])) @ self._states.T)

    @cached_property
    def _words(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, places = np.unique(np.concatenate(self._ids), return_inverse=True)
        return _unit(self._searcher.embeddings([distinct.tolist()])), places

    @cached_property
    def _states(self) -> np.ndarray:
        return _unit(self._searcher.states(self._ids))


def gather(matches: np.ndarray, lengths: np.ndarray, room: int) -> np.ndarray:
    """Choose sentences of up to `room` tokens in all, each for what it adds to the claim's match. -> bool [sentences]

    A token counts by how far a sentence stands out for it, so one that is found everywhere counts for nothing.
    """
    above = np.maximum(matches - matches.mean(1, keepdims=True), 0)
    gains = np.rint(above**2 / (matches.std(1, keepdims=True) + 10))
    chosen, covered = np.zeros(len(lengths), bool), np.zeros((len(gains), 1))
    least = LEAST_ADDED * (lengths.sum() > room)
    while True:
        added = (np.maximum(gains - covered, 0) + REPEATED * np.minimum(gains, covered)).sum(0)
        # The best sentence is taken even if it is longer than the room, and the next however little it adds.
        adds_enough = (added >= least * covered.sum()) | (chosen.sum() < 2)
        fits = ~chosen & ((lengths <= room) | ~chosen.any()) & adds_enough
        if not fits.any():
            return chosen
        neighbours = np.append(chosen[1:], 0) + np.append(0, chosen[:-1])
        best = np.where(fits, added * (1 + NEIGHBOUR * neighbours) / np.sqrt(np.sqrt(lengths)), -1).argmax()
        chosen[best], room, covered = True, room - lengths[best], np.maximum(covered, gains[:, best, None])


def distinct_questions(
    found: Sequence[Focus], languages: Sequence[str]
) -> tuple[list[tuple[str, ...]], list[list[int]]]:
    """List each question once, with its language, and for each pair the numbers of its own."""
    numbers: dict[tuple[str, ...], int] = {}
    owned = [
        [numbers.setdefault((*texts, language), len(numbers)) for texts in focus.questions]
        for focus, language in zip(found, languages, strict=True)
    ]
    return list(numbers), owned


def weakest(answers: np.ndarray, owned: Sequence[list[int]], search: Search | None) -> list[int]:
    """Choose the question that answers for each pair: a contradicted one, or else the least supported.

    `answers` are the questions' logits for the labels that the model was first trained on.
    """
    if not search or not search["support"]:
        return [own[0] for own in owned]
    (entailment, contradiction), likeliest = search["support"], answers.argmax(1)
    support = np.exp(answers[:, entailment] - np.logaddexp.reduce(answers, axis=1))
    strength = support + (likeliest == entailment) - (likeliest == contradiction)
    return [own[strength[own].argmin()] for own in owned]


def check_lengths(pairs: Sequence[Sequence[str]]) -> None:
    if any(len(pair[0]) > LONGEST_PREMISE or len(pair[1]) > LONGEST_HYPOTHESIS for pair in pairs):
        raise InputError(f"{TOO_LONG}.")


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1e-12))[:, None]


def search_depth(layers: int) -> int:
    """Give the layers that the search runs: the fewest after which a word and its translation have like states."""
    return -(-layers // 3)
