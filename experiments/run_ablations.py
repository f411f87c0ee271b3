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

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner import runs
from experiments.runner.command_line import experiment_parser
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job
from pct_tf.tasks.task_file import load_task


def jobs(arguments: argparse.Namespace) -> list[Job]:
    shots = arguments.shots
    pct, dp = (runs.fewshot(name, shots) if shots else runs.fullshot(arguments.task, name) for name in ("pct", "dp"))
    rows = [
        pct.also_tested("source template"),
        runs.variant_of(pct, "no consistency loss"),
        dp.also_tested("own templates"),
    ]
    if not shots and "mask-last" in load_task(arguments.task).prompts:
        rows.append(runs.variant_of(pct, "mask last"))
    return [job for row in rows for job in runs.seeded_jobs(arguments, row)]


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fullshot")
    parser.add_argument("--shots", type=int, metavar="K", help="ablations (1) to (4) of authors-fewshot, at this K")
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
