"""What a user feels first: the wait for one answer, a long document, and training in little memory."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from experiments.benchmarks.turns import CHECKOUT
from pct_tf.data.benchmarks import load_split
from pct_tf.tasks.task_file import load_task

Figures = dict[str, float]
_PAIR = ("Il pleut.", "Il fait beau.")
_PIPELINE = f"""
import sys, transformers
print(transformers.pipeline("text-classification", sys.argv[1])({{"text": {_PAIR[0]!r}, "text_pair": {_PAIR[1]!r}}}))
"""
_ONNX = f"""
import sys, numpy, onnxruntime, sentencepiece
pieces, session = sentencepiece.SentencePieceProcessor(sys.argv[1]), onnxruntime.InferenceSession(sys.argv[2])
ids = numpy.array([[1, *pieces.encode({_PAIR[0]!r}), 2, *pieces.encode({_PAIR[1]!r}), 2]])
print(session.run(None, dict(zip((each.name for each in session.get_inputs()), (ids, (ids > 0) * 1)))))
"""
# The process is told that it has this much memory, and its peak shows whether it kept to that.
_CAPPED = """
import sys, psutil
from pct_tf.cli.main import main
from pct_tf.training import memory
if cap := float(sys.argv[1]):
    memory.free_memory = lambda: cap * 1e9 - psutil.Process().memory_info().rss
sys.exit(main(sys.argv[2:]))
"""


def first_answer(run: Path, scratch: Path, peer_python: Path, rounds: int) -> Figures:
    """`scratch` is that of the int8 part. Each command runs once untimed, so that all read from the disk's cache."""
    pair, export = scratch / "pair.csv", scratch / "litert/1"
    pair.write_text(f"premise,hypothesis\n{','.join(_PAIR)}\n")
    source = json.loads((run / "run.json").read_bytes())["settings"]["model"]
    commands: dict[str, Sequence[object]] = {
        "run": [sys.executable, "-m", "pct_tf", "predict", run, pair],
        "pipeline": [peer_python, "-c", _PIPELINE, source],
        "litert_predict_py": [sys.executable, "-B", export / "predict.py", *_PAIR],
        "litert_pct_predict": [sys.executable, "-m", "pct_tf", "predict", export, pair],
    }
    if (model := scratch / "plain.onnx").exists():
        commands["onnx_int8"] = [peer_python, "-c", _ONNX, export / "sentencepiece.model", model]
    turns = [{name: _to_first_line(command) for name, command in commands.items()} for _ in range(rounds + 1)]
    return {f"{name}_seconds": statistics.median(turn[name] for turn in turns[1:]) for name in commands}


def _to_first_line(command: Sequence[object]) -> float:
    # Without bytecode, which pip would have written, most of the time goes on compiling the libraries' source.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    words, start = list(map(str, command)), time.perf_counter()
    with subprocess.Popen(words, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if not (process.stdout and process.stdout.readline()):
            raise RuntimeError(f"{command[:3]} gave no answer")
        seconds = time.perf_counter() - start
        process.kill()
    return seconds


def documents(export: Path, data_dir: Path) -> Figures:
    """Documents of XNLI's premises in int8, with an English claim that one of their sentences bears on."""
    from pct_tf.deploy.litert_predict import Model

    model, figures = Model(export), Figures()
    table = load_split(load_task("xnli"), data_dir, "test", ["en", "ru"]).pairs
    for language, own in table.groupby("language"):
        words = " ".join(own["premise"].unique()).split()
        claim = table[table["language"] == "en"]["premise"].iloc[30]
        model.predict([(" ".join(words[-600:]), claim, "en")])
        for count in (1_000, 10_000, 60_000):
            text = " ".join((words * 3)[:count])
            for name, asked in (("seconds", claim), ("next_claim_seconds", claim[:-1])):
                start = time.perf_counter()
                model.predict([(text, asked, "en")])
                figures[f"{language}_{count}_words_{name}"] = time.perf_counter() - start
            figures[f"{language}_{count}_words_gb"] = psutil.Process().memory_info().rss / 1e9
    english = table[table["language"] == "en"]
    claims = english[english["label"] == 0].drop_duplicates("premise")
    turns = []
    for start in range(0, 1000, 100):
        own = claims[start : start + 100]
        text = " ".join(" ".join(own["premise"]).split()[:1000])
        for count in (1, 5):
            answer, began = " ".join(own["hypothesis"].iloc[3 : 3 + 5 * count : 5]), time.perf_counter()
            model.predict([(f"{count}. {text}", answer, "en")])
            turns.append(time.perf_counter() - began)
    one, five = statistics.median(turns[::2]), statistics.median(turns[1::2])
    return figures | {"one_sentence_seconds": one, "five_sentences_seconds": five}


def capped_training(data_dir: Path, scratch: Path, steps: int) -> Figures:
    """Train `paper-fullshot` with no flag but its length, in 10 GB, and for a quarter as long in all that there is."""
    figures: Figures = {}
    for name, cap, count in (("capped", 10, steps), ("free", 0, -(-steps // 4))):
        flags = ["--task", "xnli", "--data-dir", data_dir, "--max-train", 64 * count, "--epochs", 1]
        command = [sys.executable, "-c", _CAPPED, cap, "train", *flags, "--out", scratch / name]
        subprocess.run(list(map(str, command)), cwd=CHECKOUT, check=True, stdout=subprocess.DEVNULL)
        record = json.loads((scratch / name / "run.json").read_bytes())
        figures |= {f"{name}_seconds_a_step": record["train_seconds"] / count, f"{name}_steps": count}
        figures[f"{name}_peak_gb"] = record["peak_memory_gb"]
        figures[f"{name}_accumulation"] = record["execution"]["accumulation"]
    return figures
