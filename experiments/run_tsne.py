"""Figure 3 of Qi et al. (2022): t-SNE of the mask's hidden state, DP beside PCT, drawn to OUT/figure3.png.

    python experiments/run_tsne.py

The paper: under DP, Arabic and Urdu form islands of their own, and under PCT all languages overlap.
Cost: two full-shot runs; see run_fullshot.py, whose runs this reuses when --out is the same. The figure itself
takes about a quarter of an hour on two CPU cores.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.runner.command_line import experiment_parser, run_experiment, seeded_jobs
from experiments.runner.grid import Job
from pct_tf.cli.plot import plot


def main(argv: list[str] | None = None) -> int:
    arguments = experiment_parser(__doc__, "fullshot", seeds="1").parse_args(argv)
    dp, pct = (
        seeded_jobs(arguments, f"xnli-{method}", keep_weights=True, preset="paper-fullshot", method=method)
        for method in ("dp", "pct")
    )
    drawn: list[Job] = [dp[0], pct[0]]

    def draw() -> None:
        runs = [arguments.out / job.name for job in drawn]
        plot(runs, arguments.out / "figure3.png", arguments.data_dir, arguments.sample, arguments.strategy or "auto")

    return run_experiment(arguments, lambda: dp + pct, then=draw)


if __name__ == "__main__":
    raise SystemExit(main())
