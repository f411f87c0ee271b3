"""Answer raw text with a LiteRT export of pct_tf. An export holds this file as predict.py, and `pct serve` runs it too.

pip install ai-edge-litert sentencepiece
python predict.py "Il pleut." "Il fait beau." fr
"""

import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sentencepiece
from ai_edge_litert.interpreter import Interpreter


class Question(NamedTuple):
    ids: list[int]
    was_cut: bool


class Model:
    """One call at a time: give each thread a Model of its own."""

    def __init__(self, folder: str | Path, threads: int = 2) -> None:
        folder = Path(folder)
        self.about = json.loads((folder / "pct.json").read_bytes())
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / "sentencepiece.model").read_bytes())
        # Read and not mapped, so that a copy over the file cannot end a running process.
        self._interpreter = Interpreter(model_content=(folder / "model.tflite").read_bytes(), num_threads=threads)
        self._shapes = [(each, self._interpreter.get_signature_runner(each["name"])) for each in self.about["shapes"]]

    def predict(self, pairs: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
        """Each pair is a premise, a hypothesis and a language. One with a blank sentence gets the label ""."""
        labels, threshold = self.about["labels"], self.about["threshold"]
        answers = [{"label": "", "probabilities": [0.0] * len(labels), "cut": False} for _ in pairs]
        asked = [n for n, pair in enumerate(pairs) if all(re.search(r"[^\s\u200b\ufeff]", text) for text in pair[:2])]
        questions = [self.question(*pairs[number]) for number in asked]
        for number, question, logits in zip(asked, questions, self._logits(questions), strict=True):
            logits = logits + self.about["offsets"].get(self._language(pairs[number][2]), 0.0)
            probabilities = np.exp(logits - np.logaddexp.reduce(logits))
            ranked = probabilities.copy()
            if threshold:
                own = labels.index(threshold["label"])
                ranked[own] = 2.0 if probabilities[own] >= threshold["probability"] else -1.0
            label, rounded = labels[ranked.argmax()], probabilities.round(7).tolist()
            answers[number] = {"label": label, "probabilities": rounded, "cut": question.was_cut}
        return answers

    def question(self, premise: str, hypothesis: str, language: str) -> Question:
        """A template is a list of segments: special `ids`, `text` with its ids, or a `sentence`, 0 or 1."""
        templates, limit = self.about["templates"], self.about["max_length"]
        segments = templates.get(self._language(language)) or templates[self.about["source_language"]]
        sentences = [premise, hypothesis]
        if self.about["strip_final_punctuation"]:
            sentences = [_without_final_punctuation(text) for text in sentences]
        ids: list[int] = []
        for is_text, run in itertools.groupby(segments, lambda segment: "text" in segment or "sentence" in segment):
            if is_text:
                ids += self._encode("".join(each.get("text") or sentences[each["sentence"]] for each in run))
            else:
                ids += [token for each in run for token in each["ids"]]
        if len(ids) <= limit:
            return Question(ids, was_cut=False)
        # The longer sentence is cut first, and the prompt stays whole.
        first, second = map(self._encode, sentences)
        room = limit - sum(len(each.get("ids", ())) for each in segments)
        first = first[: max(room - len(second), room // 2)]
        cut = first, second[: room - len(first)]
        parts = (cut[each["sentence"]] if "sentence" in each else each["ids"] for each in segments)
        return Question([token for part in parts for token in part], was_cut=True)

    def _language(self, text: str) -> str:
        code = re.sub(r" *[-_(].*", "", text.strip().lower())
        return self.about["language_codes"].get(code, code) or self.about["source_language"]

    def _encode(self, text: str) -> list[int]:
        tokens = self.about["tokens"]
        for pattern, replacement in tokens["rewrites"]:
            text = re.sub(pattern, replacement, text)
        return [tokens["other_ids"].get(str(piece), piece + tokens["offset"]) for piece in self._pieces.encode(text)]

    def _logits(self, questions: list[Question]) -> np.ndarray:
        """Questions share rows, longest first, and each row runs in the narrowest shape that holds it."""
        pad, mask = self.about["tokens"]["pad"], self.about["tokens"]["mask"]
        logits = np.zeros((len(questions), len(self.about["labels"])))
        waiting = sorted(range(len(questions)), key=lambda number: -len(questions[number].ids))
        while waiting:
            longest = max(len(questions[waiting[0]].ids), self.about["usual_width"])
            roomy = next(shape for shape, _ in self._shapes if shape["width"] >= longest)
            row: list[int] = []
            slots: dict[int, int] = {}
            for number in waiting:
                ids = questions[number].ids
                if len(row) + len(ids) <= roomy["width"] and len(slots) < roomy["slots"]:
                    slots[number] = len(row) + (ids.index(mask) if mask in ids else 0)
                    row += ids
            shape, run = next(
                (s, run) for s, run in self._shapes if s["width"] >= len(row) and s["slots"] >= len(slots)
            )
            logits[list(slots)] = run(
                input_ids=np.array([row + [pad] * (shape["width"] - len(row))], np.int32),
                slots=np.array([*slots.values()] + [0] * (shape["slots"] - len(slots)), np.int32),
            )["logits"][: len(slots)]
            waiting = [number for number in waiting if number not in slots]
        return logits


def _without_final_punctuation(text: str) -> str:
    return text.rstrip("\t\n\f\r" + "".join(each for each in set(text) if unicodedata.category(each)[0] in "PZ"))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python predict.py PREMISE HYPOTHESIS [LANGUAGE]")
    print(json.dumps(Model(Path(__file__).parent).predict([[*sys.argv[1:], ""][:3]])[0]))
