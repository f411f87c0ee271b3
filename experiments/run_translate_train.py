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

from experiments.runner import runs
from experiments.runner.command_line import add_method_flag, experiment_parser, named_methods
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job


def jobs(arguments: argparse.Namespace) -> list[Job]:
    languages = arguments.train_languages or (None if arguments.train else "all")
    rows = [
        runs.translate_train(name, method=method, languages=languages)
        for name, method in named_methods(arguments).items()
    ]
    return [job for row in rows for job in runs.seeded_jobs(arguments, row)]


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "translate-train")
    add_method_flag(parser, ["pct", "ft"])
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
