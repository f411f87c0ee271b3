"""ONNX Runtime and OpenVINO in int8. Each tries its ways of running a model, and keeps the fastest."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from experiments.benchmarks.peers import Actions, LabelLogits, load
from experiments.benchmarks.turns import serve

Questions = list[list[int]]
Compute = Callable[[dict[str, np.ndarray]], np.ndarray]
BATCH_SIZES = (1, 4, 8, 16, 32)


class Answer(torch.nn.Module):
    """Label logits from ids and their mask, the inputs that ONNX Runtime's transformer optimizer looks for."""

    def __init__(self, folder: str, label_ids: list[int]) -> None:
        super().__init__()
        classifier = transformers.AutoModelForSequenceClassification
        self.model = load(folder) if label_ids else classifier.from_pretrained(folder, dtype=torch.float32)
        self.model.set_attn_implementation("eager")
        self.label_ids = label_ids

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        if self.label_ids:
            return LabelLogits(self.model)(input_ids, torch.tensor(self.label_ids), attention_mask)
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def batches(questions: Questions, size: int, pad: int) -> list[tuple[list[int], dict[str, np.ndarray]]]:
    order = sorted(range(len(questions)), key=lambda index: len(questions[index]))
    found = []
    for members in (order[start : start + size] for start in range(0, len(order), size)):
        ids = np.array([questions[n] + [pad] * (len(questions[members[-1]]) - len(questions[n])) for n in members])
        found.append((members, {"input_ids": ids, "attention_mask": (ids != pad).astype(np.int64)}))
    return found


def onnx_ways(source: Path, config: Any, examples: list[dict[str, np.ndarray]]) -> dict[str, Compute]:
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    def way(name: str) -> Compute:
        if not (path := source.with_name(f"{name}.onnx")).exists():
            sizes = {"num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
            model = onnx.load(source) if name == "plain" else optimize_model(str(source), "bert", **sizes).model
            quantize_dynamic(model, path, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
        options = onnxruntime.SessionOptions()
        # A thread that spins would take a core from the next contestant's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)[0]

    return {name: way(name) for name in ("plain", "transformer_optimizer")}


def openvino_ways(source: Path, config: Any, examples: list[dict[str, np.ndarray]]) -> dict[str, Compute]:
    # Without this module, neither library sends usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    core = openvino.Core()

    def way(name: str) -> Compute:
        if not (path := source.with_name(f"{name}.xml")).exists():
            model, data = core.read_model(source), nncf.Dataset(examples)
            if name == "calibrated":
                model = nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(examples))
            else:
                model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_SYM)
            openvino.save_model(model, path, compress_to_fp16=False)
        compiled = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} if name == "dynamic" else {})
        return lambda inputs: compiled(inputs)[0]

    return {name: way(name) for name in ("calibrated", "dynamic")}


def contest(model_folder: str, engine: str, scratch: str) -> Actions:
    config = transformers.AutoConfig.from_pretrained(model_folder)
    chosen: dict[str, Any] = {}

    def logits(compute: Compute, size: int, questions: Questions) -> list[list[float]]:
        found: dict[int, list[float]] = {}
        for members, inputs in batches(questions, size, config.pad_token_id):
            found.update(zip(members, compute(inputs).tolist(), strict=True))
        return [found[index] for index in range(len(questions))]

    def prepare(questions: Questions, label_ids: list[int]) -> dict[str, Any]:
        examples = [inputs for _, inputs in batches(questions, 2, config.pad_token_id)][::2]
        if not (source := Path(scratch, "float32.onnx")).exists():
            axes = {name: {0: "questions", 1: "tokens"} for name in examples[0]}
            inputs = tuple(map(torch.tensor, batches(questions[:2], 2, config.pad_token_id)[0][1].values()))
            module = Answer(model_folder, label_ids).eval()
            torch.onnx.export(module, inputs, source, input_names=list(axes), dynamic_axes=axes, dynamo=False)
        ways = (onnx_ways if engine == "onnx" else openvino_ways)(source, config, examples)
        seconds = {}
        for name, compute in ways.items():
            logits(compute, 4, questions[:8])
            for size in BATCH_SIZES:
                start = time.perf_counter()
                logits(compute, size, questions)
                seconds[name, size] = time.perf_counter() - start
        name, size = min(seconds, key=seconds.__getitem__)
        chosen.update(compute=ways[name], size=size)
        return {"way": name, "batch": size, "tried": {f"{n}, {s}": len(questions) / t for (n, s), t in seconds.items()}}

    def predict(questions: Questions) -> dict[str, Any]:
        return {"pairs": len(questions), "logits": logits(questions=questions, **chosen)}

    return {"prepare": prepare, "predict": predict}


if __name__ == "__main__":
    serve(contest(*sys.argv[1:]))
