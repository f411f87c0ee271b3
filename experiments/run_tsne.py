"""Figure 3 of Qi et al. (2022): t-SNE of the mask's hidden state, DP beside PCT, drawn to OUT/figure3.png.

    python experiments/run_tsne.py

The paper: under DP, Arabic and Urdu form islands of their own, and under PCT all languages overlap.
Cost: two full-shot runs; see run_fullshot.py, whose runs this reuses when --out is the same. The figure itself
takes about a quarter of an hour on two CPU cores.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import experiment_parser
from experiments.runner.experiment import run_experiment
from experiments.runner.grid import Job
from experiments.runner.runs import fullshot, seeded_jobs
from pct_tf.cli.plot import plot
from pct_tf.progress import notice
from pct_tf.runs.folder import RunFolder


def main(argv: list[str] | None = None) -> int:
    arguments = experiment_parser(__doc__, "fullshot", seeds="1").parse_args(argv)

    def jobs(method: str) -> list[Job]:
        return seeded_jobs(arguments, fullshot(arguments.task, method), keep_weights=True)

    def draw() -> None:
        runs = [arguments.out / jobs(method)[0].name for method in ("dp", "pct")]
        if absent := [run for run in runs if RunFolder(run).state() != "trained"]:
            notice(f"the figure also needs {absent[0]}. Copy it here from its shard, and run this with no --shard.")
            return
        pairs = arguments.test or arguments.data_dir
        plot(runs, arguments.out / "figure3.png", pairs, arguments.sample, arguments.strategy or "auto")

    return run_experiment(arguments, lambda: jobs("dp") + jobs("pct"), then=draw)


if __name__ == "__main__":
    raise SystemExit(main())
