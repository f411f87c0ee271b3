"""The tiny run that load tests use, and the prediction rate of the word-vector models."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import pct_tf
from experiments.benchmarks.features import seconds
from experiments.benchmarks.turns import run_pct
from pct_tf.data import demo
from pct_tf.data.benchmarks import load_split
from pct_tf.deploy.loaded import load_version
from pct_tf.tasks.task_file import load_task
from tests.tiny import write_checkpoint


def tiny_run(scratch: Path) -> Path:
    model, run = write_checkpoint(scratch / "tiny-model"), scratch / "tiny-run"
    run_pct(
        "train", "--task", "xnli", "--train", demo.TRAIN, "--model", model, "--preset", "paper-fullshot", "--out", run
    )
    return run


def lexical_rates(runs: Sequence[Path], data_dir: Path, litert: Path | None) -> dict[str, float]:
    """From raw text to labels, on XNLI's English, French, Spanish and German dev pairs. Any LiteRT export too."""
    table = load_split(load_task("xnli"), data_dir, "dev", ["en", "fr", "es", "de"]).pairs
    pairs, figures = table[["premise", "hypothesis", "language"]], {}
    for path in runs:
        run, rates = pct_tf.load(path, strategy="cpu"), []
        run.predict(pairs[:256])
        for _ in range(3):
            start = time.perf_counter()
            run.predict(pairs)
            rates.append(len(pairs) / (time.perf_counter() - start))
        figures[f"{run._trained.settings.method.name}_pairs_a_second"] = statistics.median(rates)
    if litert and litert.exists():
        model, some = load_version(litert), pairs.sample(512, random_state=0).assign(whole=True).to_dict("list")
        figures["int8_deberta_pairs_a_second"] = 512 / statistics.median(
            seconds(lambda: model.predict(some)) for _ in range(2)
        )
    return figures
