"""Tables 1, 2, 7 and 8 of Qi et al. (2022): train on all English pairs, test in every language.

    python experiments/run_fullshot.py                       Table 1's PCT row on XLM-R base: 75.3 over five seeds
    python experiments/run_fullshot.py --task pawsx          Table 2: 85.4, by the recipe of the authors' script
    python experiments/run_fullshot.py --model FacebookAI/xlm-roberta-large --accumulation 2        81.3
    python experiments/run_fullshot.py --model microsoft/infoxlm-large --accumulation 2             82.0
    python experiments/run_fullshot.py --method pct,ft,dp,sp,mp      with the baselines: 74.2, 73.9, 73.7, 73.8

It first says what the runs will cost on this machine, and --dry-run stops there. reproduce.py runs the whole paper.
A trial that two cores finish within the hour: --seeds 1 --max-train 2000 --epochs 1 --sample 200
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
    rows = [
        runs.fullshot(arguments.task, name, method=method, preset=arguments.preset)
        for name, method in named_methods(arguments).items()
    ]
    return [job for row in rows for job in runs.seeded_jobs(arguments, row)]


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fullshot")
    add_method_flag(parser, ["pct"])
    parser.add_argument("--preset", help="default: the paper's for the model's size; for PAWS-X, the authors' script's")
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
