"""pct demo"""

import argparse
import math

import pandas as pd

from pct_tf.cli.options import add_field_flags, given_fields
from pct_tf.data import demo
from pct_tf.report.terminal import format_scores
from pct_tf.runs.by_hand import read_pairs
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.train import train
from pct_tf.tasks.settings import Execution, Settings

_TERMS = {"original_loss": "English question", "augmented_loss": "second question", "consistency_loss": "KL term"}
_SHOWN = {"en": 0, "de": 1, "ru": 2, "zh": 9, "sw": 14}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="runs/demo", metavar="RUN", help="the run folder (default: runs/demo)")
    add_field_flags(parser, Settings, only=["model", "epochs", "seed"])
    add_field_flags(parser, Execution, only=["strategy"])
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    trained = train("xnli", train=demo.TRAIN, out=arguments.out, preset="fewshot", **given_fields(arguments))
    result, pairs = trained.evaluate(demo.TEST), read_pairs(demo.TEST, "xnli")
    history = pd.DataFrame(RunFolder(trained.path).history())
    if set(_TERMS) <= set(history):
        by_epoch = history.groupby(history["epoch"].map(math.ceil))[list(_TERMS)].mean().rename(columns=_TERMS)
        print("PCT asks each pair in English and in a second language. Its three loss terms:\n")
        print(by_epoch.reset_index().to_string(index=False, float_format="{:.3f}".format) + "\n")
    print("Trained on English pairs alone, and tested on other pairs in 15 languages.")
    print("The pairs are model-written and model-labelled, few and easy: this is no benchmark.\n")
    print(format_scores(result) + "\n")
    shown = pairs.loc[[pairs.index[pairs["language"] == language][row] for language, row in _SHOWN.items()]]
    for (_, pair), (_, answer) in zip(shown.iterrows(), trained.predict(shown).iterrows(), strict=True):
        probability = answer[f"probability_{answer['label']}"]
        print(f"[{pair['language']}] {pair['premise']} / {pair['hypothesis']}")
        print(f"     -> {answer['label']} ({probability:.0%}); labelled {pair['label']}")
    print(f"\nNext: pct predict {trained.path} YOUR_FILE, or pct export {trained.path} --to savedmodel --out DIR")
