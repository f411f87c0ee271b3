"""Each system: from training pairs and test pairs to an answer for each test pair."""

import json
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import pct_tf
from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.errors import InputError
from pct_tf.own_task.task_tools import new_task_text
from pct_tf.report.overlap import overlap_answers
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task

PEERS = ("cosine", "cross-encoder")
SYSTEMS = ("majority", "overlap", *PEERS, "cloze", "nli")
_SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Trial:
    """Both tables have `premise`, `hypothesis` and `language`. Only `train` has `label`."""

    train: pd.DataFrame
    test: pd.DataFrame
    seed: int
    # Where a run of ours is trained, or resumed.
    folder: Path
    nli_model: str
    cloze_model: str
    peer_python: Path | None
    cloze_task: Task | None


def answers(system: str, trial: Trial) -> Sequence[str]:
    if system == "majority":
        return [trial.train["label"].mode()[0]] * len(trial.test)
    if system == "overlap":
        return _overlap(trial)
    if system in PEERS:
        return _peer(system, trial)
    task, model = (
        (None, trial.nli_model) if system == "nli" else (trial.cloze_task or _cloze_task(trial), trial.cloze_model)
    )
    run = pct_tf.train(task, train=trial.train, out=trial.folder, model=model, seed=trial.seed, method=system)
    return run.predict(trial.test)["label"].tolist()


def _overlap(trial: Trial) -> Sequence[str]:
    numbers, labels = pd.factorize(trial.train["label"])
    return labels[overlap_answers(trial.train.assign(label=numbers), trial.test, len(labels))].tolist()


def _cloze_task(trial: Trial) -> str | dict[str, object]:
    """XNLI's task for its labels, and otherwise what `pct task new` writes."""
    labels = sorted(set(trial.train["label"]))
    if labels == sorted(load_task("xnli").labels):
        return "xnli"
    return tomllib.loads(new_task_text("pairs", labels, "en", load_tokenizer(trial.cloze_model)))


def _peer(system: str, trial: Trial) -> Sequence[str]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.parquet", "test.parquet", "answers.json")]
        trial.train.to_parquet(files[0])
        trial.test.to_parquet(files[1])
        model, script = (
            _SENTENCE_ENCODER if system == "cosine" else trial.nli_model,
            Path(__file__).with_name("peers.py"),
        )
        command = [trial.peer_python, script, system, model, trial.seed, *files]
        finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if finished.returncode:
            raise InputError(f"{system} failed under {trial.peer_python}:\n{finished.stderr[-2000:]}")
        return json.loads(files[2].read_text())
