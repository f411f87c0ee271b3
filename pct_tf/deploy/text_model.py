"""All the steps around an exported model, in NumPy. Exports ship this file, so it imports only its neighbours."""

import copy
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.documents.search import CLAUSES_FILE, Pair, Searcher
from pct_tf.tasks.processing import (
    SENTENCEPIECE_FILE,
    WORDPIECE_FILE,
    Postprocessor,
    Preprocessor,
    Question,
    is_blank,
    joined_contexts,
    language_code,
    sentencepiece_encoder,
    wordpiece_encoder,
)


class TextModel:
    """An export's folder, answering raw text. A subclass runs the model."""

    def __init__(self, folder: Path) -> None:
        self.about = json.loads((folder / "pct.json").read_bytes())
        values = self.about | self.about.get("asking", {})
        self.preprocessor = Preprocessor(
            **{each.name: values[each.name] for each in fields(Preprocessor) if each.name in values}
        )
        self.postprocessor = Postprocessor(
            **{each.name: values[each.name] for each in fields(Postprocessor) if each.name in values}
        )
        if (folder / WORDPIECE_FILE).is_file():
            import tokenizers

            self._encode = wordpiece_encoder(tokenizers.Tokenizer.from_file(str(folder / WORDPIECE_FILE)))
        else:
            import sentencepiece

            pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / SENTENCEPIECE_FILE).read_bytes())
            self._encode = sentencepiece_encoder(pieces, self.preprocessor.tokens)
        search = self.preprocessor.search
        weights = np.load(folder / CLAUSES_FILE) if search and search.get("checks") else np.zeros(0)
        self._searcher = Searcher(self.preprocessor, self._encode, self.embeddings, self.states, lambda: weights)
        self._calls = threading.local()

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        """Compute the labels' logits, and after them those of the answers that the model was first trained on."""
        raise NotImplementedError

    def embeddings(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        """Look up the texts' ids, end to end. [tokens, hidden]"""
        raise NotImplementedError

    def states(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        """Run each text alone through the layers that the search uses. [tokens, hidden]"""
        raise NotImplementedError

    def step(self) -> None:
        getattr(self._calls, "step", int)()

    def question(self, premise: str, hypothesis: str, language: str) -> Question:
        return self.preprocessor.question(self._encode, premise, hypothesis, self.postprocessor.language(language))

    def predict(self, pairs: Sequence[Sequence[Any]], step: Callable[[], object] = int) -> list[dict[str, Any]]:
        """Each pair is a premise, a hypothesis, a language and perhaps a question. A premise may be a list of contexts.

        A pair with a blank text gets the label "". `step` is called during the work, and may raise to end it.
        """
        labels, postprocessor = self.postprocessor.labels, self.postprocessor
        nothing = {"label": "", "probabilities": [0.0] * len(labels), "cut": False, "passages": [], "sentences": []}
        answers = [copy.deepcopy(nothing) for _ in pairs]
        given = [Pair(joined_contexts(premise), *others) for premise, *others in pairs]
        if not (asked := [n for n, pair in enumerate(given) if not (is_blank(pair[0]) or is_blank(pair[1]))]):
            return answers
        self._calls.step = step
        languages = [language_code(given[number].language, postprocessor.language_codes) for number in asked]
        found = self._searcher.focus(
            [given[n]._replace(language=postprocessor.language(given[n][2])) for n in asked], step
        )
        texts, places = found.distinct()
        questions = [self.preprocessor.question(self._encode, *each) for each in texts]
        both = self.logits([each.ids for each in questions])[places] if texts else np.zeros((0, 2 * len(labels) + 2))
        was_cut = np.array([questions[place].was_cut for place in places], bool)
        logits, was_cut, sentences = found.answers(self.preprocessor.search, both, was_cut, len(labels))
        probabilities, numbers = postprocessor.decide(logits, languages)
        for place, number in enumerate(asked):
            answers[number] = {
                "label": labels[numbers[place]],
                "probabilities": probabilities[place].round(7).tolist(),
                "cut": bool(was_cut[place]),
                "passages": found.passages[place],
                "sentences": postprocessor.sentence_verdicts(sentences[place], languages[place]),
            }
        return answers
