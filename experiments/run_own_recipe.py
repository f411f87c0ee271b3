"""This package's `fewshot` recipe on the splits of run_fewshot.py, scored with and without calibration.

    python experiments/run_own_recipe.py --sample 600
    python experiments/run_own_recipe.py --shots 64,256 --seeds 1 --sample 600 --prompt wordless    with one question

The recipe is in docs/method.md, and its scores are in docs/results.md. The paper uses no target-language text, so only
the uncalibrated rows compare with its Table 3.
Cost on two CPU cores: at K = 16 about 5 minutes to train, growing in step with K; 3 to calibrate; then 10 minutes to
test with --sample 600, or 80 without.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import experiment_parser, number_list
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job
from experiments.runner.runs import Row, seeded_jobs


def jobs(arguments: argparse.Namespace) -> list[Job]:
    evaluations = [{"calibrated": False}, {"calibrated": True}]
    rows = [Row(f"fewshot-k{shots}", {"preset": "fewshot", "shots": shots}, evaluations) for shots in arguments.shots]
    return [job for row in rows for job in seeded_jobs(arguments, row)]


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "own-recipe", seeds="1,2,3")
    parser.add_argument("--shots", type=number_list, default="16", help="default: 16")
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
