"""Tables 3 and 9 of Qi et al. (2022): XNLI from K pairs of each label, on the splits of Zhao and Schütze (2021).

    python experiments/run_fewshot.py --drop-weights                 the whole table: 125 runs
    python experiments/run_fewshot.py --shots 16 --method pct --seeds 1,2,3 --sample 600

The paper's PCT: 43.1, 45.4, 48.6, 51.5 and 56.0 for K = 16, 32, 64, 128 and 256. At K = 16 it gives FT 33.7,
DP 36.4, SP 38.8 and MP 33.7.
Cost on two CPU cores: at K = 16 about 20 minutes a PCT run and half that a baseline, growing in step with K; then
10 minutes to test with --sample 600, or 80 without.
"""

import argparse
import itertools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import (
    add_method_flag,
    experiment_parser,
    named_methods,
    number_list,
    run_experiment,
    seeded_jobs,
)
from experiments.runner.grid import Job
from pct_tf.settings.method import METHODS, TRANSFORMER_METHODS

FOLDER_MARKS = {"authors-fewshot": "-authors", "paper-fewshot": ""}


def jobs(arguments: argparse.Namespace) -> list[Job]:
    planned, methods = [], named_methods(arguments)
    for shots, (name, method) in itertools.product(arguments.shots, methods.items()):
        if name in METHODS and METHODS[name].fewshot_preset:
            planned += seeded_jobs(arguments, f"{name}-k{shots}", method=method, shots=shots)
            continue
        # Each recipe has its own folders and its own row.
        by_preset = {
            preset: seeded_jobs(arguments, f"{name}{mark}-k{shots}", method=method, shots=shots, preset=preset)
            for preset, mark in FOLDER_MARKS.items()
        }
        planned += by_preset[arguments.preset or "authors-fewshot"]
        if not arguments.preset:
            planned += [job for job in by_preset["paper-fewshot"] if (arguments.out / job.name).exists()]
    return planned


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fewshot")
    parser.add_argument("--shots", type=number_list, default="16,32,64,128,256", help="default: 16,32,64,128,256")
    add_method_flag(parser, TRANSFORMER_METHODS)
    parser.add_argument(
        "--preset",
        choices=FOLDER_MARKS,
        help="for PCT and your own methods (default: authors-fewshot, and any paper-fewshot runs that --out holds)",
    )
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
