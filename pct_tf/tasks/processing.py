"""The steps before and after the model, in NumPy. Exports ship this file, so it imports nothing from pct_tf.

    pair -> language -> search -> questions -> packed ids -> [the model] -> logits -> offsets -> probabilities -> label

The `graph_` files repeat these steps in TensorFlow ops, from the same `Preprocessor` and `Postprocessor`.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

# Also used in TensorFlow graphs, so it must stay valid RE2. Spaces before the region are stripped afterwards: with
# " *" in front, Python would take quadratic time on a long run of spaces. TensorFlow's `lower` ends at a NUL.
REGION_PATTERN = r"(?s)[-_(\x00].*"
# In a premise, this ends each of an answer's contexts. No two of them are read together.
CONTEXT_SEPARATOR = "\x1e"
# An export holds one of these two tokenizers.
SENTENCEPIECE_FILE, WORDPIECE_FILE = "sentencepiece.model", "wordpiece.json"
_VISIBLE = re.compile(r"[^\s\u200b\ufeff]")

Encode = Callable[[str], list[int]]


class Segment(TypedDict, total=False):
    """A stretch of a template: special `ids`, prompt `text` with its `ids`, or a `sentence`, 0 or 1."""

    ids: list[int]
    text: str
    sentence: int


class Checks(TypedDict):
    """The labels of a run that checks claims, by their numbers."""

    # The answer for a hypothesis that claims nothing.
    unclaimed: int
    # The labels' order with support and contradiction swapped, if the run has both.
    denied: list[int] | None


class Search(TypedDict):
    """How a long premise is searched."""

    # The tokens that a question has for the gathered sentences and the claim.
    room: int
    # In characters.
    longest_sentence: int
    # A sentence is ranked by this many of its first tokens.
    ranked_tokens: int
    # The numbers of entailment and of contradiction, or -1, among the model's answers. With them a claim is split.
    support: list[int] | None
    # Set if the run's own labels are those of support. A pair that fits is then judged by sentence too.
    checks: NotRequired[Checks | None]


class Question(NamedTuple):
    ids: list[int]
    was_cut: bool


@dataclass(frozen=True)
class Preprocessor:
    """The steps before the model: from a pair to the ids of its question."""

    # By language. The source language's template asks every language that has none.
    templates: Mapping[str, Sequence[Segment]]
    source_language: str
    strip_final_punctuation: bool
    max_length: int
    # The ids of `pad` and `mask`, and what the tokenizer needs beside its file.
    tokens: Mapping[str, Any]
    # With none, a long pair is only cut.
    search: Search | None = None
    # Whether the shorter text always comes first, so that the pair's order cannot change its answer.
    symmetric: bool = False

    def question(self, encode: Encode, premise: str, hypothesis: str, language: str) -> Question:
        """Tokenize the filled template. If it is too long, cut the longer sentence first and keep the prompt whole."""
        segments = self.templates.get(language) or self.templates[self.source_language]
        sentences = shorter_first(premise, hypothesis) if self.symmetric else [premise, hypothesis]
        if self.strip_final_punctuation:
            sentences = [_without_final_punctuation(text) for text in sentences]
        ids: list[int] = []
        for is_text, run in itertools.groupby(segments, lambda segment: "text" in segment or "sentence" in segment):
            if is_text:
                ids += encode("".join(each.get("text") or sentences[each["sentence"]] for each in run))
            else:
                ids += [token for each in run for token in each["ids"]]
        if len(ids) <= self.max_length:
            return Question(ids, was_cut=False)
        first, second = map(encode, sentences)
        room = self.max_length - sum(len(each.get("ids", ())) for each in segments)
        first = first[: max(room - len(second), room // 2)]
        cut = first, second[: room - len(first)]
        parts = (cut[each["sentence"]] if "sentence" in each else each["ids"] for each in segments)
        return Question([token for part in parts for token in part], was_cut=True)

    def mask_position(self, ids: list[int]) -> int:
        """Find where a question's answer is read: at the mask or, with none, at the first token."""
        return ids.index(self.tokens["mask"]) if self.tokens["mask"] in ids else 0


@dataclass(frozen=True)
class Postprocessor:
    """The steps after the model: from label logits to probabilities and a label."""

    labels: Sequence[str]
    source_language: str
    # Each other spelling of a language, in lower case, with its code.
    language_codes: Mapping[str, str]
    # By language, what is added to the logits.
    offsets: Mapping[str, Sequence[float]]
    # A `label`, and the `probability` from which it is the answer and below which it never is.
    threshold: Mapping[str, Any] | None
    # By language, what is added once more to choose the label. It leaves the probabilities as they are.
    answer_offsets: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def language(self, text: str) -> str:
        return language_code(text, self.language_codes) or self.source_language

    def decide(self, logits: np.ndarray, languages: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Compute the probabilities, [pairs, labels], and each pair's label number. `languages` are codes or empty."""

        def rows_of(table: Mapping[str, Sequence[float]]) -> np.ndarray:
            if not table:
                return np.zeros(logits.shape)
            table = with_no_language(table, self.offsets, self.source_language)
            return np.reshape([table.get(code, [0.0] * len(self.labels)) for code in languages], logits.shape)

        logits = logits + rows_of(self.offsets)
        probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        ranked = logits + rows_of(self.answer_offsets)
        if self.threshold:
            own = self.labels.index(self.threshold["label"])
            ranked[:, own] = np.where(probabilities[:, own] >= self.threshold["probability"], np.inf, -np.inf)
        return probabilities, ranked.argmax(1)

    def sentence_verdicts(self, sentences: Sequence[Mapping[str, Any]], language: str) -> list[dict[str, Any]]:
        """Decide each sentence of a pair from its `logits`. One that claims nothing has None for a label."""
        verdicts = []
        for each in sentences:
            label = probabilities = None
            if each["logits"] is not None:
                chances, number = self.decide(np.array([each["logits"]], float), [language])
                label, probabilities = self.labels[number[0]], chances[0].round(7).tolist()
            verdicts.append(
                {"span": each["span"], "label": label, "probabilities": probabilities, "passages": each["passages"]}
            )
        return verdicts


def with_no_language(
    table: Mapping[str, Sequence[float]], calibrated: Collection[str], source_language: str
) -> dict[str, Sequence[float]]:
    """Add offsets for a pair with no language: the source language's if it is calibrated, or else the others' mean."""
    codes = [source_language] if source_language in calibrated else calibrated
    zeros = [0.0] * len(next(iter(table.values())))
    return {**table, "": np.mean([table.get(code, zeros) for code in codes], 0).tolist()}


def shorter_first(*texts: str) -> list[str]:
    return sorted(texts, key=lambda text: (len(text.encode()), text.encode()))


def language_code(text: str, codes: Mapping[str, str]) -> str:
    text = re.sub(REGION_PATTERN, "", text.lower()).strip()
    return codes.get(text, text)


def joined_contexts(premise: str | Sequence[str]) -> str:
    return premise if isinstance(premise, str) else "".join(each + CONTEXT_SEPARATOR for each in premise)


def plain_premise(text: str) -> str:
    """Join a premise's contexts by newlines, which keeps each character's position."""
    return text.removesuffix(CONTEXT_SEPARATOR).replace(CONTEXT_SEPARATOR, "\n")


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def sentencepiece_encoder(pieces: Any, tokens: Mapping[str, Any]) -> Encode:
    """A piece's id is its number plus `offset`, unless `other_ids` has it. `rewrites` mark added tokens in the text."""
    other_ids = {int(piece): token for piece, token in tokens["other_ids"].items()}

    def encode(text: str) -> list[int]:
        for pattern, replacement in tokens["rewrites"]:
            text = re.sub(pattern, replacement, text)
        return [other_ids.get(piece, piece + tokens["offset"]) for piece in pieces.encode(text)]

    return encode


def wordpiece_encoder(tokenizer: Any) -> Encode:
    return lambda text: tokenizer.encode(text).ids


def _without_final_punctuation(text: str) -> str:
    return text.rstrip("\t\n\f\r" + "".join(each for each in set(text) if unicodedata.category(each)[0] in "PZ"))
