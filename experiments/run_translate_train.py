"""Table 4 of Qi et al. (2022): XLM-R large trained on MultiNLI and its 14 machine translations.

    python experiments/run_translate_train.py --accumulation 2

A pair's original question is in its own language's template, and its augmented one in another's.
The paper: PCT 83.1, and plain fine-tuning 83.6.
Cost: 5.9 million pairs, an estimated 4 to 20 hours a run on one TPU v5e core. A CPU needs --max-train.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import experiment_parser, name_list, run_experiment, seeded_jobs
from experiments.runner.grid import Job
from pct_tf.settings.settings import TRANSFORMER_METHODS


def jobs(arguments: argparse.Namespace) -> list[Job]:
    languages = arguments.train_languages or "all"
    return [
        job
        for method in arguments.method
        for job in seeded_jobs(arguments, method, method=method, preset="paper-large", train_languages=languages)
    ]


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "translate-train")
    parser.add_argument("--method", type=name_list(TRANSFORMER_METHODS), default="pct,ft", help="default: pct,ft")
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
