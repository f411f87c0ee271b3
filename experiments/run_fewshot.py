"""Tables 3 and 9 of Qi et al. (2022): XNLI from K pairs of each label, on the splits of Zhao and Schütze (2021).

    python experiments/run_fewshot.py --drop-weights                 the whole table: 125 runs
    python experiments/run_fewshot.py --shots 16 --method pct --seeds 1,2,3 --sample 600
    python experiments/run_fewshot.py --drop-weights --published-recipes      the baselines both ways: 225 runs

Every method trains by one recipe, so that the table compares methods.
The paper's PCT: 43.1, 45.4, 48.6, 51.5 and 56.0 for K = 16, 32, 64, 128 and 256. At K = 16 it gives FT 33.7,
DP 36.4, SP 38.8 and MP 33.7.
It first says what the runs will cost on this machine, and --dry-run stops there.
"""

import argparse
import itertools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner import runs
from experiments.runner.command_line import add_method_flag, experiment_parser, named_methods, number_list
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job
from pct_tf.tasks.method import METHODS, PAPER_METHODS
from pct_tf.tasks.presets import PRESETS


def jobs(arguments: argparse.Namespace) -> list[Job]:
    planned = []
    for shots, (name, method) in itertools.product(arguments.shots, named_methods(arguments).items()):
        published = METHODS[method].fewshot_preset if arguments.published_recipes and method in METHODS else None
        for preset in dict.fromkeys([arguments.preset, published or arguments.preset]):
            planned += runs.seeded_jobs(arguments, runs.fewshot(name, shots, method=method, preset=preset))
    return planned


def main(argv: list[str] | None = None) -> int:
    parser = experiment_parser(__doc__, "fewshot")
    parser.add_argument("--shots", type=number_list, default="16,32,64,128,256", help="default: 16,32,64,128,256")
    add_method_flag(parser, PAPER_METHODS)
    meaning = "the one recipe of all these methods (default: authors-fewshot)"
    parser.add_argument("--preset", choices=PRESETS, default=runs.FEWSHOT_RECIPE, metavar="NAME", help=meaning)
    meaning = "also train each baseline by the recipe of Zhao and Schütze, as the paper's rows were"
    parser.add_argument("--published-recipes", action="store_true", help=meaning)
    arguments = parser.parse_args(argv)
    return run_experiment(arguments, lambda: jobs(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
