"""Training and evaluation of XLM-R, turn and turn about with each peer, on the same pairs."""

import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.turns import contestant, median

Figures = dict[str, float]
EVALUATED_PAIRS = 160


def step_flops(step: dict[str, Any], whole_last_layer: bool) -> float:
    """Of a training step with no padding: two for each multiplication going forward, and twice that coming back."""
    config, lengths = step["config"], np.array([len(question) for view in step["questions"] for question in view])
    hidden, inner = config["hidden_size"], config["intermediate_size"]

    def layer(queries: np.ndarray) -> float:
        keys_and_values, the_rest = 2 * hidden**2, 2 * hidden**2 + 2 * hidden * inner
        return float(np.sum(lengths * keys_and_values + queries * the_rest + 2 * queries * lengths * hidden))

    last = layer(lengths if whole_last_layer else np.ones_like(lengths))
    head = len(lengths) * hidden * (hidden + config["vocab_size"])
    return 6 * ((config["num_hidden_layers"] - 1) * layer(lengths) + last + head)


def training(model: str, data_dir: Path, peer_python: Path, rounds: int) -> Figures:
    # A peer shares the machine's memory with us, so two take a part of each batch: (python, arguments, pairs).
    peers: dict[str, tuple[str | Path, tuple[Any, ...], int]] = {
        "pytorch_sorted": (peer_python, ("peers", "training", model, 16), 32),
        "pytorch_padded": (peer_python, ("peers", "training", model, 64), 16),
        "papers_way": (sys.executable, ("ours", "papers_way", model), 4),
    }
    figures: Figures = {}
    all_steps, products = [], []
    with contestant(sys.executable, "ours", "training", model, data_dir, 32) as ours:
        warm_up = ours("step")
        ours("multiply")
        for name, (python, arguments, size) in peers.items():
            with contestant(python, *arguments, peer=True) as peer:

                def same_pairs(step: dict[str, Any], size: int = size) -> dict[str, Any]:
                    return {"questions": [view[:size] for view in step["questions"]], "answers": step["answers"][:size]}

                peer("step", **same_pairs(warm_up))
                our_steps, peer_steps = [], []
                for _ in range(rounds):
                    our_steps.append(ours("step"))
                    products.append(ours("multiply"))
                    peer_steps.append(peer("step", **same_pairs(our_steps[-1])))
            all_steps += our_steps
            ratios = [
                b["seconds"] / b["pairs"] / (a["seconds"] / a["pairs"])
                for a, b in zip(our_steps, peer_steps, strict=True)
            ]
            figures |= {
                f"{name}_batch": size,
                f"{name}_seconds_a_pair": median(peer_steps, "pairs"),
                f"{name}_peak_gb": peer_steps[-1]["peak_gb"],
                f"{name}_over_ours": statistics.median(ratios),
            }

    def share_of_floor(whole_last_layer: bool) -> float:
        floors = (
            step_flops(s, whole_last_layer) * p["seconds"] / p["flops"]
            for s, p in zip(all_steps, products, strict=True)
        )
        return statistics.median(floor / step["seconds"] for floor, step in zip(floors, all_steps, strict=True))

    return {
        "ours_seconds_a_pair": median(all_steps, "pairs"),
        "ours_peak_gb": all_steps[-1]["peak_gb"],
        "matrix_gflops": 1e-9 / median(products, "flops"),
        "share_of_floor": share_of_floor(whole_last_layer=True),
        "share_of_floor_last_layer_at_masks": share_of_floor(whole_last_layer=False),
        **figures,
    }


def bfloat16(model: str, data_dir: Path, peer_python: Path, rounds: int) -> Figures:
    with (
        contestant(sys.executable, "ours", "training", model, data_dir, 32) as ours,
        contestant(peer_python, "peers", "training", model, 16, "bfloat16", peer=True) as pytorch,
    ):

        def turn() -> dict[str, dict[str, Any]]:
            step = ours("step", precision="bfloat16")
            return {
                "ours": step,
                "our_float32": ours("step"),
                "pytorch": pytorch("step", questions=step["questions"], answers=step["answers"]),
                "products": ours("multiply", precision="bfloat16"),
                "float32_products": ours("multiply"),
            }

        turns = [turn() for _ in range(rounds + 1)][1:]

    def ratio(slower: str, faster: str) -> float:
        return statistics.median(each[slower]["seconds"] / each[faster]["seconds"] for each in turns)

    steps = ("ours", "our_float32", "pytorch")
    return {
        **{f"{name}_seconds_a_pair": median([each[name] for each in turns], "pairs") for name in steps},
        **{f"{name}_over_ours": ratio(name, "ours") for name in steps[1:]},
        "matrix_gflops": 1e-9 / median([each["products"] for each in turns], "flops"),
        "products_speed_over_float32": ratio("float32_products", "products"),
    }


def stock_layers(model: str, data_dir: Path, rounds: int) -> Figures:
    """A float32 step through the backbone's own layers, beside the fast encoder's and the paper's padded way."""
    with (
        contestant(sys.executable, "ours", "training", model, data_dir, 32) as ours,
        contestant(sys.executable, "ours", "papers_way", model) as padded,
    ):

        def turn() -> dict[str, dict[str, Any]]:
            step = ours("step")
            first = {"questions": [view[:4] for view in step["questions"]], "answers": step["answers"][:4]}
            return {"fast": step, "stock": ours("stock_step"), "papers_way": padded("step", **first)}

        turns = [turn() for _ in range(rounds + 1)][1:]
    seconds = [{name: step["seconds"] / step["pairs"] for name, step in each.items()} for each in turns]
    return {
        **{f"{name}_seconds_a_pair": statistics.median(each[name] for each in seconds) for name in seconds[0]},
        "papers_way_over_stock": statistics.median(each["papers_way"] / each["stock"] for each in seconds),
        "stock_over_fast": statistics.median(each["stock"] / each["fast"] for each in seconds),
    }


def evaluation(run: Path, data_dir: Path, peer_python: Path, rounds: int) -> Figures:
    with (
        contestant(sys.executable, "ours", "evaluation", run, data_dir) as ours,
        contestant(peer_python, "peers", "evaluation", run / "model", "torch", peer=True) as pytorch,
        contestant(peer_python, "peers", "evaluation", run / "model", "onnx", peer=True) as onnx,
    ):
        turns: dict[str, list[dict[str, Any]]] = {"ours": [], "pytorch": [], "onnx": []}
        # The first, short round warms each one up, and is not counted.
        for number in range(rounds + 1):
            answer = ours("evaluate", sample=EVALUATED_PAIRS if number else 48, seed=number)
            turns["ours"].append(answer)
            for name, peer in (("pytorch", pytorch), ("onnx", onnx)):
                turns[name].append(peer("evaluate", questions=answer["questions"], label_ids=answer["label_ids"]))
                np.testing.assert_allclose(turns[name][-1]["logits"], answer["logits"], atol=5e-3, err_msg=name)
    figures: Figures = {}
    for name, answers in turns.items():
        figures |= {
            f"{name}_pairs_a_second": 1 / median(answers[1:], "pairs"),
            f"{name}_peak_gb": answers[-1]["peak_gb"],
        }
        if name != "ours":
            ratios = [
                theirs["seconds"] / own["seconds"] for own, theirs in zip(turns["ours"][1:], answers[1:], strict=True)
            ]
            figures[f"{name}_over_ours"] = statistics.median(ratios)
    return figures


def pipeline(model: str, data_dir: Path) -> Figures:
    figures: Figures = {}
    for count in (39_270, 392_702):
        with contestant(sys.executable, "ours", "pipeline", model, data_dir) as ours:
            figures["idle_gb"] = ours("ready")["peak_gb"]
            answer = ours("batches", count=count)
        if answer["pairs"] != count:
            raise RuntimeError(f"{answer['pairs']} of {count} pairs came out of the pipeline")
        figures |= {f"{count}_pairs_seconds": answer["seconds"], f"{count}_pairs_peak_gb": answer["peak_gb"]}
        figures["share_of_padded_slots"] = answer["rows"] / 128
    return figures
