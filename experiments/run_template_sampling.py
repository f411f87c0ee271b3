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

from experiments.runner.command_line import experiment_parser, run_experiment, seeded_jobs, task_name
from experiments.runner.grid import Job

NAMES = {"uniform": "pct", "proportional": "pct-proportional", "inverse": "pct-inverse"}


def jobs(arguments: argparse.Namespace) -> list[Job]:
    return [
        job
        for sampling, name in NAMES.items()
        for job in seeded_jobs(arguments, f"{task_name(arguments)}-{name}", method="pct", template_sampling=sampling)
    ]


def main(argv: list[str] | None = None) -> int:
    arguments = experiment_parser(__doc__, "fullshot").parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
