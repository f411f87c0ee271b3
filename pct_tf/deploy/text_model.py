"""All the steps around an exported model, in NumPy. Exports ship this file, so it imports only its neighbours."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.documents.search import Searcher, distinct_questions, weakest
from pct_tf.tasks.processing import (
    SENTENCEPIECE_FILE,
    WORDPIECE_FILE,
    Postprocessor,
    Preprocessor,
    Question,
    is_blank,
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
        self._searcher = Searcher(self.preprocessor, self._encode, self.embeddings, self.states)

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        """Compute the labels' logits, and after them those of the answers that the model was first trained on."""
        raise NotImplementedError

    def embeddings(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        """Look up the texts' ids, end to end. [tokens, hidden]"""
        raise NotImplementedError

    def states(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        """Run each text alone through the layers that the search uses. [tokens, hidden]"""
        raise NotImplementedError

    def question(self, premise: str, hypothesis: str, language: str) -> Question:
        return self.preprocessor.question(self._encode, premise, hypothesis, self.postprocessor.language(language))

    def predict(self, pairs: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
        """Each pair is a premise, a hypothesis and a language. One with a blank sentence gets the label ""."""
        labels = self.postprocessor.labels
        answers = [{"label": "", "probabilities": [0.0] * len(labels), "cut": False, "passages": []} for _ in pairs]
        if not (asked := [n for n, pair in enumerate(pairs) if not (is_blank(pair[0]) or is_blank(pair[1]))]):
            return answers
        languages = [self.postprocessor.language(pairs[number][2]) for number in asked]
        found = self._searcher.focus([(*pairs[n][:2], code) for n, code in zip(asked, languages, strict=True)])
        texts, owned = distinct_questions(found, languages)
        questions = [self.preprocessor.question(self._encode, *each) for each in texts]
        logits, first_answers = np.split(self.logits([each.ids for each in questions]), [len(labels)], axis=1)
        decided = self.postprocessor.decide(logits[weakest(first_answers, owned, self.preprocessor.search)], languages)
        for number, focus, own, probabilities, label in zip(asked, found, owned, *decided, strict=True):
            answers[number] = {
                "label": labels[label],
                "probabilities": probabilities.round(7).tolist(),
                "cut": any(questions[each].was_cut for each in own),
                "passages": focus.passages,
            }
        return answers
