"""Answer raw text with a LiteRT export of pct_tf. An export holds this file as predict.py, and `pct serve` runs it too.

pip install ai-edge-litert sentencepiece  # for BERT, tokenizers in place of sentencepiece
python predict.py "Il pleut." "Il fait beau." fr
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.environment import Environment
from ai_edge_litert.options import Options

from pct_tf.answering.steps import TextModel

ENVIRONMENT = Environment.create()


class Model(TextModel):
    """One call at a time: give each thread a Model of its own."""

    def __init__(self, folder: str | Path, threads: int = 2) -> None:
        super().__init__(Path(folder))
        # With this cache, the shapes share one copy of the weights.
        options = Options(cpu_options=CpuOptions(num_threads=threads, xnnpack_weight_cache_path=":memory"))
        # Read and not mapped, so that a copy over the file cannot end a running process.
        self._content = Path(folder, "model.tflite").read_bytes()
        self._model = CompiledModel.from_buffer(self._content, environment=ENVIRONMENT, options=options)

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        """Rows run in the first of the shapes that holds them: several at once, or else one that is narrow."""
        lengths = list(map(len, questions))
        rows, logits = self._pack(lengths), np.zeros((len(questions), len(self.about["labels"])))
        while rows:
            for shape in self.about["shapes"]:
                group, numbers = rows[: shape["rows"]], [n for row in rows[: shape["rows"]] for n in row]
                widest = max(sum(lengths[number] for number in row) for row in group)
                if len(group) == shape["rows"] and widest <= shape["width"] and len(numbers) <= shape["slots"]:
                    break
            input_ids, slots = np.full(shape["rows"] * shape["width"], self.asking.tokens["pad"], np.int32), []
            for start, row in zip(itertools.count(0, shape["width"]), group):
                for ids in (questions[number] for number in row):
                    input_ids[start : start + len(ids)] = ids
                    slots.append(start + self.asking.slot(ids))
                    start += len(ids)
            all_slots = np.resize(np.array(slots, np.int32), shape["slots"])
            logits[numbers] = self._run(shape, input_ids, all_slots)[: len(slots)]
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


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python predict.py PREMISE HYPOTHESIS [LANGUAGE]")
    print(json.dumps(Model(Path(__file__).parent).predict([[*sys.argv[1:], ""][:3]])[0]))
