"""Whether 20 steps of `pct_tf.train` follow an independent PyTorch loop, with dropout off and on the same batches.

    python experiments/check_update.py --peer-python .venv-peers/bin/python --batch-size 4 \\
        --pairs data/xnli/en/train-00000-of-00001.parquet

It prints the largest differences in a step's loss and in the final logits; docs/method.md has ours. The two sides
run one after the other. tests/parity does the same on a tiny model.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import functools

import huggingface_hub
import numpy as np
import pandas as pd

import pct_tf
from pct_tf.cli.main import run_guarded

STEPS, SEED = 20, 1
# The paper's settings, written out again so that a wrong preset shows as a difference.
RECIPES: dict[str, dict[str, Any]] = {
    "paper-fullshot": {"optimizer": "adam", "rate": 5e-5, "warmup": 0.1, "decays": True, "batch": 64, "epochs": 2},
    "paper-large": {"optimizer": "rmsprop", "rate": 5e-6, "warmup": 0.0, "decays": False, "batch": 32, "epochs": 1},
}
# The PyTorch loop cuts no question, so only pairs of at most this many characters are used.
LONGEST_PAIR = 250


def on_stock_layers() -> pct_tf.Method:
    """PCT with a change to its backbone that alters no answer, so that the run calls the backbone's own layers."""

    class Stock(pct_tf.PCTModel):
        def __init__(self, backbone: Any, *arguments: Any, **options: Any) -> None:
            block = backbone.roberta.encoder.layer[0].intermediate
            block.intermediate_act_fn = functools.partial(block.intermediate_act_fn)
            super().__init__(backbone, *arguments, **options)

    return pct_tf.Method("stock", Stock)


def train_ours(
    run: Path, model: Path, pairs: pd.DataFrame, preset: str, batch_size: int | None = None, stock: bool = False
) -> Any:
    """Train into the folder `run`. Give the PyTorch loop's job, and our losses and label probabilities.

    The first of `pairs` are trained on, and the next are asked once in each template.
    """
    recipe = RECIPES[preset]
    size = batch_size or recipe["batch"]
    count, templates = size * STEPS // recipe["epochs"], _templates()
    if len(pairs) < count + len(templates):
        raise pct_tf.InputError(f"{STEPS} steps need {count + len(templates)} short pairs, and there are {len(pairs)}.")
    pairs = pairs[["premise", "hypothesis", "label"]]
    train, tests = pairs[:count], pairs[count : count + len(templates)].assign(language=list(templates))
    options: dict[str, Any] = {
        "batch_size": batch_size,
        "dropout": 0.0,
        "seed": SEED,
        "method": on_stock_layers() if stock else "pct",
    }
    trained = pct_tf.train("xnli", train=train, out=run, model=model, preset=preset, **options)
    job = {
        "model": str(model),
        "trained": str(run / "model"),
        "recipe": recipe,
        "batches": _batches(train, trained.labels, size, recipe["epochs"]),
        "tests": [[templates[pair.language], pair.premise, pair.hypothesis] for pair in tests.itertuples()],
    }
    return job, {
        "losses": pd.read_csv(run / "history.csv")["loss"].tolist(),
        "probabilities": trained.predict(tests).filter(like="probability_").to_numpy().tolist(),
    }


def _templates() -> dict[str, str]:
    return tomllib.loads((Path(pct_tf.__file__).parent / "tasks/xnli.toml").read_text("utf-8"))["templates"]


def _batches(pairs: pd.DataFrame, labels: Sequence[str], size: int, epochs: int) -> list[dict[str, Any]]:
    """Algorithm 1 as text, with the random draws that a run makes from its seed."""
    english, *others = _templates().values()
    uniform = np.full(len(others), 1 / len(others))
    drawn = np.random.default_rng([SEED, 2, 0]).choice(len(others), len(pairs), p=uniform)
    cut = np.random.default_rng([SEED, 0, 0]).permutation(len(pairs)).reshape(-1, size)
    texts = pairs[["premise", "hypothesis"]].to_numpy()
    return [
        {
            "original": [[english, *texts[row]] for row in rows],
            "augmented": [[others[drawn[row]], *texts[row]] for row in rows],
            "labels": [labels.index(label) for label in pairs["label"].iloc[rows]],
        }
        for epoch in range(epochs)
        for rows in cut[np.random.default_rng([SEED, 1, epoch]).permutation(len(cut))]
    ]


def train_in_pytorch(python: str, jobs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    command = [python, str(Path(__file__).parent / "parity/torch_loop.py")]
    done = subprocess.run(command, input=json.dumps(jobs), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, float]:
    """The largest of each kind, and for scale the most that training moved a logit."""
    return {
        "loss": float(np.abs(np.subtract(ours["losses"], theirs["losses"])).max()),
        "logits": theirs["logit_difference"],
        "probabilities": float(np.abs(np.subtract(ours["probabilities"], theirs["probabilities"])).max()),
        "logits_moved": theirs["logits_moved"],
    }


def check(arguments: argparse.Namespace) -> None:
    pairs = pct_tf.read_pairs(arguments.pairs, "xnli")
    pairs = pairs[(pairs["premise"] + pairs["hypothesis"]).str.len() <= LONGEST_PAIR].sample(frac=1, random_state=SEED)
    model = Path(arguments.model)
    if not model.is_dir():
        files = ("config.json", "model.safetensors", "sentencepiece.bpe.model")
        (model,) = {Path(huggingface_hub.hf_hub_download(arguments.model, file)).parent for file in files}
    with tempfile.TemporaryDirectory() as folder:
        # TensorFlow gives its memory back only when its process ends.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            recipe = arguments.preset, arguments.batch_size, arguments.stock
            training = pool.submit(train_ours, Path(folder), model, pairs, *recipe)
            job, ours = training.result()
        (theirs,) = train_in_pytorch(arguments.peer_python, [job])
    print("step       ours    PyTorch")
    for step, (one, other) in enumerate(zip(ours["losses"], theirs["losses"], strict=True), 1):
        print(f"{step:4} {one:10.5f} {other:10.5f}")
    print(json.dumps(differences(ours, theirs)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", required=True, metavar="FILE", help="a Python with torch and transformers")
    parser.add_argument("--pairs", required=True, metavar="FILE", help="English pairs with XNLI's labels")
    parser.add_argument("--model", default="FacebookAI/xlm-roberta-base", help="default: %(default)s")
    parser.add_argument("--preset", choices=RECIPES, default="paper-fullshot", help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, metavar="N", help="default: the preset's")
    parser.add_argument("--stock", action="store_true", help="call the stock layers, in place of the fast encoder")
    arguments = parser.parse_args()
    return run_guarded(lambda: check(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
