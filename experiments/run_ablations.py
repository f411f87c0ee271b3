"""Table 5 of Qi et al. (2022): PCT on XLM-R base (75.3), and its five ablations.

    python experiments/run_ablations.py

    (1) no KL term                                  74.7    --consistency-weight 0
    (2) no PCT, so DP                               73.9    --method dp
    (3) DP, tested with each language's template    73.3    the run of (2), evaluated with --templates own
    (4) PCT, tested with the English template       75.0    the PCT run, evaluated with --templates source
    (5) Arabic and Urdu with the mask last          74.7    --prompt mask-last

Cost: four full-shot runs a seed; see run_fullshot.py, whose PCT and DP runs this reuses when --out is the same.
With --shots 16 --out runs/fewshot, it makes three few-shot runs a seed, and reuses those of run_fewshot.py.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import experiment_parser, run_experiment, seeded_jobs, task_name
from experiments.runner.grid import Job
from pct_tf.tasks import load_task


def jobs(arguments: argparse.Namespace) -> list[Job]:
    if shots := arguments.shots:
        few: dict[str, Any] = {"preset": "authors-fewshot", "shots": shots}
        return [
            *seeded_jobs(arguments, f"pct-authors-k{shots}", [{}, {"templates": "source"}], method="pct", **few),
            *seeded_jobs(arguments, f"pct-authors-no-kl-k{shots}", consistency_weight=0.0, **few),
            *seeded_jobs(arguments, f"dp-authors-k{shots}", [{}, {"templates": "own"}], method="dp", **few),
        ]
    task, preset = task_name(arguments), "paper-fullshot"
    planned = [
        *seeded_jobs(arguments, f"{task}-pct", [{}, {"templates": "source"}], preset=preset, method="pct"),
        *seeded_jobs(arguments, f"{task}-pct-no-kl", preset=preset, consistency_weight=0.0),
        *seeded_jobs(arguments, f"{task}-dp", [{}, {"templates": "own"}], preset=preset, method="dp"),
    ]
    if "mask-last" in load_task(arguments.task).prompts:
        planned += seeded_jobs(arguments, f"{task}-pct-mask-last", preset=preset, prompt="mask-last")
    return planned


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fullshot")
    parser.add_argument("--shots", type=int, metavar="K", help="ablations (1) to (4) of authors-fewshot, at this K")
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
