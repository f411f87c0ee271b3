"""Searching a long premise for the sentences that bear on the hypothesis, in NumPy. docs/documents.md has the method.

Exports ship this file, with the neighbours that it imports. Scores are rounded to whole numbers, so that this and
graph_search.py break ties alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pct_tf.documents.arrays import Arrays, Vector
from pct_tf.documents.claims import CLAUSE_KINDS, find_claims
from pct_tf.documents.sections import read_sections, sentence_costs, spans_read
from pct_tf.documents.sentences import is_one_sentence, outline, split_sentences
from pct_tf.documents.verdicts import find_verdicts
from pct_tf.errors import InputError
from pct_tf.tasks.processing import CONTEXT_SEPARATOR, Encode, Preprocessor, Search, plain_premise

LONGEST_PREMISE, LONGEST_HYPOTHESIS = 500_000, 10_000
TOO_LONG = f"a premise may have {LONGEST_PREMISE:,} characters, and a hypothesis or question {LONGEST_HYPOTHESIS:,}"
# A premise with this many characters for each token of a question counts as long without being tokenized.
SURELY_LONG = 32
# In a premise, the fewest characters of a sentence, and the most of a heading.
SHORTEST_SENTENCE, LONGEST_HEADING = 12, 80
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
# An export of a checker holds the weights of clause_kinds.py in this file.
CLAUSES_FILE = "clauses.npy"
Spans = list[list[int]]
NUMPY = Arrays()


class Pair(NamedTuple):
    premise: str
    hypothesis: str
    language: str = ""
    # The user's question, which the hypothesis answers.
    question: str = ""
    # Whether to read the pair at once if it fits, as a benchmark's are.
    whole: bool = False


class Sentence(NamedTuple):
    pair: int
    # Its [start, end] in the hypothesis. None for a pair that is read at once.
    span: list[int] | None
    is_denial: bool = False


class Asked(NamedTuple):
    sentence: int
    texts: tuple[str, str, str]
    passages: Spans


@dataclass
class Focus:
    """What the model is asked about some pairs. A sentence has a question for each section that is read, or none."""

    # For each pair, all that is read of a premise that was searched.
    passages: list[Spans]
    sentences: list[Sentence] = field(default_factory=list)
    questions: list[Asked] = field(default_factory=list)

    def distinct(self) -> tuple[list[tuple[str, str, str]], list[int]]:
        """List each premise, hypothesis and language once, and for each question its number among them."""
        numbers: dict[tuple[str, str, str], int] = {}
        places = [numbers.setdefault(each.texts, len(numbers)) for each in self.questions]
        return list(numbers), places

    def verdicts(self, search: Search | None, both: np.ndarray, labels: int) -> Any:
        sentence_of = np.array([each.sentence for each in self.questions], int)
        pair_of, _, is_denial = zip(*self.sentences, strict=True)
        return find_verdicts(NUMPY, search, both, labels, sentence_of, np.array(pair_of), np.array(is_denial))

    def answers(
        self, search: Search | None, both: np.ndarray, was_cut: np.ndarray, labels: int
    ) -> tuple[np.ndarray, np.ndarray, list[list[dict[str, Any]]]]:
        """From the questions' results, give each pair its logits, whether it was cut, and its sentences."""
        logits, deciding, weakest = self.verdicts(search, both, labels)
        cut, listed = np.zeros(len(weakest), bool), [list[dict[str, Any]]() for _ in weakest]
        cut[[self.sentences[self.questions[number].sentence].pair for number in np.flatnonzero(was_cut)]] = True
        for (pair, span, _), own, number in zip(self.sentences, logits, deciding.tolist(), strict=True):
            if span and number < len(self.questions):
                listed[pair].append({"span": span, "logits": own, "passages": self.questions[number].passages})
            elif span:
                listed[pair].append({"span": span, "logits": None, "passages": []})
        return logits[weakest], cut, listed


@dataclass(frozen=True)
class Searcher:
    """`embeddings` are a table's rows. `states` come from the model's lower layers, and cost far more."""

    preprocessor: Preprocessor
    encode: Encode
    embeddings: Vectors
    states: Vectors
    # Gives the weights of clause_kinds.py, and is called only if they are needed.
    clause_weights: Callable[[], np.ndarray]
    # The last long premise, for further claims about it. A searcher must therefore not outlive a change of weights.
    _latest: list["_Document"] = field(default_factory=list)

    def focus(self, pairs: Sequence[Pair], step: Callable[[], object] = int) -> Focus:
        """Pairs of one premise share the work on it. `step` is called before each sentence's search."""
        found, by_premise = Focus([[] for _ in pairs]), dict[str, list[tuple[int, bool]]]()
        search = self.preprocessor.search
        if search and any(map(is_too_long, pairs)):
            raise InputError(f"{TOO_LONG}. Split the longer text.")
        for number, pair in enumerate(pairs):
            fits = not search or self._fits(pair)
            if fits and (not search or not search.get("checks") or pair.whole or _is_plain(pair)):
                _ask_whole(found, number, pair)
            else:
                by_premise.setdefault(pair.premise, []).append((number, fits))
        for premise, own in by_premise.items():
            kept = [each for each in self._latest if each.text == premise]
            document = kept[0] if kept else _Document(premise, self, search)  # type: ignore[arg-type]
            if not own[0][1]:
                self._latest[:] = [document]
            for number, fits in own:
                document.ask(found, number, pairs[number], fits, step)
        return found

    def clause_scores(self, clauses: Vector) -> tuple[Vector, Vector]:
        longest, weights = self.preprocessor.search["ranked_tokens"], self.clause_weights()  # type: ignore[index]
        texts = [self.encode(text)[:longest] for text in clauses]
        lengths, scores = NUMPY.lengths(texts), np.zeros((len(texts), len(CLAUSE_KINDS)))
        if lengths.any():
            examples, coefficients = np.split(weights, [-len(CLAUSE_KINDS)], axis=1)
            directions = unit_rows(mean_states(self.states, list(filter(None, texts))) - examples[-1])
            scores[lengths > 0] = np.exp(directions @ examples[:-1].T - 1) @ coefficients[:-1] + coefficients[-1]
        return scores, lengths

    def _fits(self, pair: Pair) -> bool:
        if len(pair.premise) > SURELY_LONG * self.preprocessor.max_length:
            return False
        return not self.preprocessor.question(self.encode, *_whole_texts(pair)).was_cut


class _Document:
    def __init__(self, text: str, searcher: Searcher, search: Search) -> None:
        self.text, self._searcher, self._search = text, searcher, search
        sentences = split_sentences(NUMPY, text, SHORTEST_SENTENCE, search["longest_sentence"], LONGEST_HEADING)
        encoded = list(map(searcher.encode, sentences.texts))
        self._sentences = sentences.only(NUMPY, NUMPY.lengths(encoded) > 0)
        self._outline = outline(NUMPY, self._sentences)
        self._costs = sentence_costs(NUMPY, self._outline, NUMPY.lengths(list(filter(None, encoded))))
        self._ids = [ids[: search["ranked_tokens"]] for ids in encoded if ids]
        self._starts = np.cumsum([0, *map(len, self._ids[:-1])])

    def ask(self, found: Focus, number: int, pair: Pair, fits: bool, step: Callable[[], object]) -> None:
        """Add a pair's sentences and questions."""
        search, sentences, sections = self._search, self._sentences, self._outline.sections
        claims = find_claims(NUMPY, search, pair.hypothesis, pair.question, self._searcher.clause_scores)
        if not self._ids or not len(claims.texts):
            return _ask_whole(found, number, pair)
        is_whole, read = fits and sections[0] == sections[-1], np.zeros(len(sections), bool)
        for claim, start, end, is_denial in zip(*(each.tolist() for each in claims), strict=True):
            found.sentences.append(Sentence(number, [start, end] if search["support"] else None, is_denial))
            if not (ids := self._searcher.encode(claim)):
                continue
            step()
            chosen = np.arange(len(sections)) if is_whole else self._choose(ids)
            premises, question_of, members = read_sections(NUMPY, search, sentences, self._outline, chosen)
            owners, spans = spans_read(NUMPY, sentences, question_of, members)
            for place, premise in enumerate([self.text[slice(*spans[0])]] if is_whole else premises):
                texts = premise, claim, pair.language
                found.questions.append(Asked(len(found.sentences) - 1, texts, spans[owners == place].tolist()))
            read[members] = not is_whole
        found.passages[number] = spans_read(NUMPY, sentences, 0 * (all_read := np.flatnonzero(read)), all_read)[
            1
        ].tolist()
        return None

    def _choose(self, claim: list[int]) -> np.ndarray:
        """Give the numbers of the sentences to read. A title comes with what stands under it."""
        search, (titles, is_title, _) = self._search, self._outline
        room = min(GATHERED_TOKENS, max(search["room"] - len(claim), search["room"] // 2))
        matches = self._matches(claim[: search["ranked_tokens"]])
        for level in titles[(titles != np.arange(len(is_title))).any(1)]:
            matches = np.maximum(matches, matches[:, level])
        return np.flatnonzero(~is_title)[gather(matches[:, ~is_title], self._costs[~is_title], room)]

    def _matches(self, claim: list[int]) -> np.ndarray:
        """Find each token's highest cosine in each sentence, in thousandths. [tokens, sentences]"""

        def best(cosines: np.ndarray) -> np.ndarray:
            return np.rint(1000 * np.maximum.reduceat(cosines, self._starts, axis=1)).astype(float)

        words, places = self._words
        matches = best((unit_rows(self._searcher.embeddings([claim])) @ words.T)[:, places])
        if (matches - matches.mean(1, keepdims=True)).sum(0).max() >= PLAIN_MATCH * len(claim):
            return matches
        if self._costs.sum() <= self._search["room"] // 2:
            return matches  # every sentence will be read
        return best(unit_rows(self._searcher.states([claim])) @ self._states.T)

    @cached_property
    def _words(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, places = np.unique(np.concatenate(self._ids), return_inverse=True)
        return unit_rows(self._searcher.embeddings([distinct.tolist()])), places

    @cached_property
    def _states(self) -> np.ndarray:
        return unit_rows(self._searcher.states(self._ids))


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


def is_too_long(pair: Pair) -> bool:
    return (
        len(plain_premise(pair.premise)) > LONGEST_PREMISE
        or max(len(pair.hypothesis), len(pair.question)) > LONGEST_HYPOTHESIS
    )


def mean_states(states: Vectors, texts: Sequence[Sequence[int]]) -> np.ndarray:
    """Average each text's states, at unit length. [texts, hidden]"""
    lengths = NUMPY.lengths(texts)
    return np.add.reduceat(unit_rows(states(texts)), np.cumsum(lengths) - lengths) / lengths[:, None]


def _is_plain(pair: Pair) -> bool:
    """Whether a pair is two sentences, and not an answer beside its question or its contexts."""
    return not pair.question and CONTEXT_SEPARATOR not in pair.premise and is_one_sentence(NUMPY, pair[:2]).all()


def _whole_texts(pair: Pair) -> tuple[str, str, str]:
    return plain_premise(pair.premise), pair.hypothesis, pair.language


def _ask_whole(found: Focus, number: int, pair: Pair) -> None:
    found.questions.append(Asked(len(found.sentences), _whole_texts(pair), []))
    found.sentences.append(Sentence(number, None))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1e-12))[:, None]


def search_depth(layers: int) -> int:
    """Give the layers that the search runs: the fewest after which a word and its translation have like states."""
    return -(-layers // 3)
