"""Answer raw text with a LiteRT export of pct_tf. An export holds this file as predict.py, and `pct serve` runs it too.

pip install ai-edge-litert sentencepiece
python predict.py "Il pleut." "Il fait beau." fr
"""

import itertools
import json
import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sentencepiece
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.environment import Environment
from ai_edge_litert.options import Options

ENVIRONMENT = Environment.create()


class Question(NamedTuple):
    ids: list[int]
    was_cut: bool


class Model:
    """One call at a time: give each thread a Model of its own."""

    def __init__(self, folder: str | Path, threads: int = 2) -> None:
        folder = Path(folder)
        self.about = json.loads((folder / "pct.json").read_bytes())
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / "sentencepiece.model").read_bytes())
        # With this cache, the shapes share one copy of the weights.
        options = Options(cpu_options=CpuOptions(num_threads=threads, xnnpack_weight_cache_path=":memory"))
        # Read and not mapped, so that a copy over the file cannot end a running process.
        self._content = (folder / "model.tflite").read_bytes()
        self._model = CompiledModel.from_buffer(self._content, environment=ENVIRONMENT, options=options)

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
        code = re.sub(r"[-_(].*", "", text.lower()).strip()
        return self.about["language_codes"].get(code, code) or self.about["source_language"]

    def _encode(self, text: str) -> list[int]:
        tokens = self.about["tokens"]
        for pattern, replacement in tokens["rewrites"]:
            text = re.sub(pattern, replacement, text)
        return [tokens["other_ids"].get(str(piece), piece + tokens["offset"]) for piece in self._pieces.encode(text)]

    def _logits(self, questions: list[Question]) -> np.ndarray:
        """Rows run in the first of the shapes that holds them: several at once, or else one that is narrow."""
        lengths, tokens = [len(question.ids) for question in questions], self.about["tokens"]
        rows, logits = self._pack(lengths), np.zeros((len(questions), len(self.about["labels"])))
        while rows:
            for shape in self.about["shapes"]:
                group, numbers = rows[: shape["rows"]], [n for row in rows[: shape["rows"]] for n in row]
                widest = max(sum(lengths[number] for number in row) for row in group)
                if len(group) == shape["rows"] and widest <= shape["width"] and len(numbers) <= shape["slots"]:
                    break
            input_ids, slots = np.full(shape["rows"] * shape["width"], tokens["pad"], np.int32), []
            for start, row in zip(itertools.count(0, shape["width"]), group):
                for ids in (questions[number].ids for number in row):
                    input_ids[start : start + len(ids)] = ids
                    slots.append(start + (ids.index(tokens["mask"]) if tokens["mask"] in ids else 0))
                    start += len(ids)
            logits[numbers] = self._run(shape, input_ids, np.resize(np.array(slots, np.int32), shape["slots"]))[
                : len(slots)
            ]
            if rows := rows[len(group) :]:
                time.sleep(0.001)  # LiteRT holds Python's lock, so other threads can work only between its calls
        return logits

    def _pack(self, lengths: list[int]) -> list[list[int]]:
        """Longest first, each question joins the first row that has room for it."""
        usual, rows, used = self.about["usual_row"], list[list[int]](), list[int]()
        for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
            fits = (
                n
                for n, row in enumerate(rows)
                if used[n] + lengths[number] <= usual["width"] and len(row) < usual["slots"]
            )
            if (place := next(fits, len(rows))) == len(rows):
                rows.append([])
                used.append(0)
            rows[place].append(number)
            used[place] += lengths[number]
        return rows

    def _run(self, shape: dict[str, Any], input_ids: np.ndarray, slots: np.ndarray) -> np.ndarray:
        name, inputs = shape["name"], {}
        for key, values in (("input_ids", input_ids), ("slots", slots)):
            inputs[key] = self._model.create_input_buffer_by_name(name, key)
            inputs[key].write(values)
        output = self._model.create_output_buffer_by_name(name, "logits")
        self._model.run_by_name(name, inputs, {"logits": output})
        return output.read(len(slots) * len(self.about["labels"]), np.float32).reshape(len(slots), -1)


def _without_final_punctuation(text: str) -> str:
    return text.rstrip("\t\n\f\r" + "".join(each for each in set(text) if unicodedata.category(each)[0] in "PZ"))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python predict.py PREMISE HYPOTHESIS [LANGUAGE]")
    print(json.dumps(Model(Path(__file__).parent).predict([[*sys.argv[1:], ""][:3]])[0]))
