"""Tables 3 and 9 of Qi et al. (2022): XNLI from K pairs of each label, on the splits of Zhao and Schütze (2021).

    python experiments/run_fewshot.py --drop-weights                 the whole table: 125 runs
    python experiments/run_fewshot.py --shots 16 --method pct --seeds 1,2,3 --sample 600
    python experiments/run_fewshot.py --method dp --preset dp-fewshot        a baseline as Zhao and Schütze train it

Every method trains by one recipe, so that the table compares methods.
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
from pct_tf.settings.method import PAPER_METHODS
from pct_tf.settings.presets import PRESETS


def jobs(arguments: argparse.Namespace) -> list[Job]:
    planned, preset = [], arguments.preset
    for shots, (name, method) in itertools.product(arguments.shots, named_methods(arguments).items()):
        # Each recipe has its own folders. A baseline's own preset, or else paper-fewshot, adds nothing to their names.
        plain = f"{name}-fewshot" if f"{name}-fewshot" in PRESETS else "paper-fewshot"
        mark = "" if preset == plain else f"-{preset.removesuffix('-fewshot')}"
        planned += seeded_jobs(arguments, f"{name}{mark}-k{shots}", method=method, shots=shots, preset=preset)
    return planned


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fewshot")
    parser.add_argument("--shots", type=number_list, default="16,32,64,128,256", help="default: 16,32,64,128,256")
    add_method_flag(parser, PAPER_METHODS)
    meaning = "the one recipe of all these methods (default: authors-fewshot)"
    parser.add_argument("--preset", choices=PRESETS, default="authors-fewshot", metavar="NAME", help=meaning)
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
