"""A LiteRT export beside our SavedModel, ONNX Runtime and OpenVINO, and what its server takes."""

import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.serving import as_columns, send, started_server
from experiments.benchmarks.turns import contestant, median, run_pct
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.data.benchmarks import load_split
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task_file import load_task

PAIRS, BATCH = 192, 64
_EXPORTS = {"litert": ["--to", "litert"], "saved_model": [], "small_saved_model": ["--int8-embeddings"]}


def measure(
    run: Path, data_dir: Path, scratch: Path, peer_python: Path, rounds: int, engines: Sequence[str]
) -> dict[str, float]:
    """On XNLI dev pairs of all languages. We start from text, and the peers from token ids."""
    from pct_tf.deploy.litert_predict import Model

    figures: dict[str, float] = {}
    for name, flags in _EXPORTS.items():
        if not (scratch / name / "1").exists():
            cost = run_pct("export", run, "--out", scratch / name, *flags)
            figures |= {f"{name}_export_seconds": cost["seconds"], f"{name}_export_peak_gb": cost["peak_gb"]}
        figures[f"{name}_mb"] = sum(file.stat().st_size for file in (scratch / name / "1").rglob("*")) / 1e6
    table = load_split(load_task("xnli"), data_dir, "dev").pairs
    turns = [as_columns(table.sample(PAIRS if number else 96, random_state=number)) for number in range(rounds + 1)]
    model = Model(scratch / "litert/1")
    questions = [[model.question(*pair).ids for pair in zip(*turn.values(), strict=True)] for turn in turns]
    offsets = model.about["offsets"]
    del model

    answers: dict[str, list[dict[str, Any]]] = {name: [] for name in ("litert", "saved_model", *engines)}
    with ExitStack() as stack:
        ours = {
            name: stack.enter_context(contestant(sys.executable, "ours", "export", scratch / name / "1"))
            for name in ("litert", "saved_model")
        }
        for ask in ours.values():
            ask("predict", columns=turns[0], batch=BATCH)
        peers = {}
        for engine in engines:
            peers[engine] = stack.enter_context(
                contestant(peer_python, "int8_peers", run / "model", engine, scratch, peer=True)
            )
            best = peers[engine]("prepare", questions=questions[0], label_ids=_label_ids(run))
            print(engine, "pairs a second:", {way: round(rate) for way, rate in best["tried"].items()}, file=sys.stderr)
            figures[f"{engine}_{best['way']}_batch"] = best["batch"]
        for columns, ids in zip(turns[1:], questions[1:], strict=True):
            for name, ask in ours.items():
                answers[name].append(ask("predict", columns=columns, batch=BATCH))
            for name, ask in peers.items():
                answer = ask("predict", questions=ids)
                shifts = [offsets.get(normalize_language(code), [0.0] * 3) for code in columns["language"]]
                answers[name].append(answer | {"probabilities": np.add(answer["logits"], shifts)})
        for name, ask in ours.items():
            figures[f"{name}_one_pair_median_ms"] = 1e3 * ask("predict", columns=turns[0], batch=1)["median_call"]

    labels = {name: np.argmax([each["probabilities"] for each in own], -1) for name, own in answers.items()}
    for name, own in answers.items():
        figures[f"{name}_pairs_a_second"] = 1 / median(own, "pairs")
        if name != "saved_model":
            figures[f"{name}_same_label"] = float(np.mean(labels[name] == labels["saved_model"]))
        if name != "litert":
            ratios = (theirs["seconds"] / us["seconds"] for us, theirs in zip(answers["litert"], own, strict=True))
            figures[f"{name}_over_litert"] = statistics.median(ratios)
    return figures | _server(scratch / "litert", turns[1:])


def _label_ids(run: Path) -> list[int]:
    folder = RunFolder(run)
    task, settings = folder.task(), folder.settings()
    if not settings.method.has_mask:
        return []
    words = task.prompt(settings.prompt).words
    return [own[0] for own in Pretrained.locate(folder.model).tokenizer.label_ids(task.labels, words)]


def _server(folder: Path, turns: list[dict[str, list[str]]]) -> dict[str, float]:
    singles = [{name: [texts[row]] for name, texts in turn.items()} for turn in turns for row in range(PAIRS)]
    longest = {"premise": ["It rains, " * 600], "hypothesis": ["It is wet."], "language": [""]}
    start = time.perf_counter()
    with started_server(folder) as (url, process):
        statuses = send(url, singles[:1], 1)
        ready = time.perf_counter()
        statuses += send(url, singles, 16)
        seconds = time.perf_counter() - ready
        statuses += send(url, [longest], 1)
        after_long = process.memory_info().rss / 1e9
        statuses += send(url, [longest | {"premise": ["It rains, " * 110]}], 1)
        return {
            "server_first_answer_seconds": ready - start,
            "server_pairs_a_second": len(singles) / seconds,
            "server_failed_requests": sum(status != 200 for status, _ in statuses),
            "server_gb": after_long,
            "server_gb_after_the_widest_row": process.memory_info().rss / 1e9,
        }
