"""Answer raw text with a LiteRT export of pct_tf. An export holds this file as predict.py, and `pct serve` runs it too.

pip install ai-edge-litert sentencepiece  # for BERT, tokenizers in place of sentencepiece
python predict.py "Il pleut." "Il fait beau." fr
"""

import itertools
import json
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.environment import Environment
from ai_edge_litert.options import Options

from pct_tf.deploy.text_model import TextModel
from pct_tf.deploy.word_table import CODES_FILE, WordTable

ENVIRONMENT = Environment.create()


class Model(TextModel):
    """Several threads may share one, and then take turns."""

    def __init__(self, folder: str | Path, threads: int = 2, mapped: bool = False) -> None:
        """`mapped` saves memory, but a change to model.tflite could then end the process."""
        super().__init__(Path(folder))
        # With this cache, the shapes share one copy of the weights.
        options = Options(cpu_options=CpuOptions(num_threads=threads, xnnpack_weight_cache_path=":memory"))
        path = Path(folder, "model.tflite")
        self._source = str(path) if mapped else path.read_bytes()
        load = CompiledModel.from_file if mapped else CompiledModel.from_buffer
        self._model = load(self._source, environment=ENVIRONMENT, options=options)
        self._running = threading.Lock()
        # Up to format version 3, the model held the word embeddings itself.
        self._has_words = CODES_FILE in self.about["sha256"]
        if self._has_words:
            self._words = WordTable(Path(folder))

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        """Rows run in the first of the shapes that holds them: several at once, or else one that is narrow."""
        lengths = list(map(len, questions))
        rows, logits = self._pack(lengths, self.about["usual_row"]["slots"]), dict[int, np.ndarray]()
        while rows:
            for shape in self.about["shapes"]:
                group, numbers = rows[: shape["rows"]], [n for row in rows[: shape["rows"]] for n in row]
                widest = max(sum(lengths[number] for number in row) for row in group)
                if len(group) == shape["rows"] and widest <= shape["width"] and len(numbers) <= shape["slots"]:
                    break
            input_ids, starts = self._lay_out(questions, group, shape)
            slots = np.array(
                [starts[number] + self.preprocessor.mask_position(questions[number]) for number in numbers], np.int32
            )
            values = self._run(shape["name"], "logits", input_ids, slots=np.resize(slots, shape["slots"]))
            logits |= dict(zip(numbers, values.reshape(shape["slots"], -1), strict=False))
            rows = rows[len(group) :]
        return np.array([logits[number] for number in range(len(questions))], float)

    def embeddings(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        return self._words.rows(np.concatenate(texts).astype(int))

    def states(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        shape, tokens, states = self.about["shapes"][0], self.preprocessor.tokens, dict[int, np.ndarray]()
        framed = [[tokens["start"], *ids, tokens["end"]] for ids in texts]
        rows = self._pack(list(map(len, framed)), shape["width"])
        name = "states"
        if len(rows) < shape["rows"] and "states_of_a_row" in self.about:
            name, shape = "states_of_a_row", self.about["states_of_a_row"]
        for first in range(0, len(rows), shape["rows"]):
            input_ids, starts = self._lay_out(framed, rows[first : first + shape["rows"]], shape)
            values = self._run(name, "states", input_ids).reshape(len(input_ids), -1)
            states |= {number: values[start + 1 : start + 1 + len(texts[number])] for number, start in starts.items()}
        return np.concatenate([states[number] for number in range(len(texts))])

    def _lay_out(
        self, texts: list[list[int]], rows: list[list[int]], shape: dict[str, Any]
    ) -> tuple[np.ndarray, dict[int, int]]:
        """Give the rows' ids end to end, and by its number where each text starts."""
        input_ids, starts = np.full(shape["rows"] * shape["width"], self.preprocessor.tokens["pad"], np.int32), {}
        for start, row in zip(itertools.count(0, shape["width"]), rows):
            for number in row:
                starts[number], start = start, start + len(texts[number])
                input_ids[starts[number] : start] = texts[number]
        return input_ids, starts

    def _pack(self, lengths: list[int], most: int) -> list[list[int]]:
        """Longest first, each text joins the first row that has room for it, and fewer than `most` others."""
        rows: list[list[int]] = []
        room = np.full(len(lengths), self.about["usual_row"]["width"])
        for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
            place = int(np.append(room[: len(rows)] >= lengths[number], True).argmax())
            rows += [[]] * (place == len(rows))
            rows[place].append(number)
            room[place] = room[place] - lengths[number] if len(rows[place]) < most else 0
        return rows

    def _run(self, name: str, result: str, input_ids: np.ndarray, **values: np.ndarray) -> np.ndarray:
        self.step()
        values["input_ids"] = input_ids
        if self._has_words:
            values["embedded"] = self._words.rows(np.maximum(input_ids, 0)).ravel()
        inputs = {key: self._model.create_input_buffer_by_name(name, key) for key in values}
        for key, buffer in inputs.items():
            buffer.write(values[key])
        output = self._model.create_output_buffer_by_name(name, result)
        with self._running:
            self._model.run_by_name(name, inputs, {result: output})
        return output.read(int(np.prod(output.get_tensor_details()["shape"])), np.float32)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python predict.py PREMISE HYPOTHESIS [LANGUAGE]")
    print(json.dumps(Model(Path(__file__).parent).predict([[*sys.argv[1:], ""][:3]])[0]))
