"""Table 6 of Qi et al. (2022): the augmented question's language drawn uniformly, by BLEU, or by its inverse.

    python experiments/run_template_sampling.py                                                 75.3, 75.0, 75.3
    python experiments/run_template_sampling.py --model FacebookAI/xlm-roberta-large --accumulation 2
                                                                                                81.3, 81.1, 81.4

Cost: three full-shot runs a seed; see run_fullshot.py, whose PCT runs this reuses when --out is the same.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner import runs
from experiments.runner.command_line import experiment_parser
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job


def jobs(arguments: argparse.Namespace) -> list[Job]:
    pct = runs.fullshot(arguments.task, "pct")
    rows = [pct, runs.variant_of(pct, "proportional sampling"), runs.variant_of(pct, "inverse sampling")]
    return [job for row in rows for job in runs.seeded_jobs(arguments, row)]


def main(argv: list[str] | None = None) -> int:
    arguments = experiment_parser(__doc__, "fullshot").parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
