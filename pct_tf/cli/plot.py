"""pct plot"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pct_tf.cli.options import add_field_flags, refuse_existing
from pct_tf.report.tsne import check_figure_path, plot_mask_states
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.mask_states import PAIRS_A_LANGUAGE, mask_states
from pct_tf.runs.own_method import find_method
from pct_tf.runs.trained import Trained
from pct_tf.tasks.settings import Execution


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs=2, metavar="RUN", help="two runs, such as DP and PCT")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a .png, .pdf or .svg")
    parser.add_argument("--overwrite", action="store_true", help="replace the --out file if it exists")
    parser.add_argument("--data-dir", default="data", metavar="DIR", help="default: data")
    parser.add_argument(
        "--sample", type=int, metavar="N", help=f"pairs a language; 5 N of en, ar and ur (default: {PAIRS_A_LANGUAGE})"
    )
    add_field_flags(parser, Execution, only=["strategy"])
    parser.add_argument(
        "--method", action="append", default=[], metavar="MODULE:NAME", help="for each run whose own Method it needs"
    )
    parser.set_defaults(handler=run, strategy="auto")


def run(arguments: argparse.Namespace) -> None:
    refuse_existing(arguments.out, arguments.overwrite)
    plot(arguments.runs, arguments.out, arguments.data_dir, arguments.sample, arguments.strategy, arguments.method)


def plot(
    runs: Sequence[str | Path], out: Path, data_dir: str, sample: int | None, strategy: str, methods: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Draw the figure, and print and return each panel's language mixing."""
    check_figure_path(out)
    given = {method.name: method for method in (find_method(name, strategy) for name in methods)}
    loaded = [Trained(path, strategy, given.get(RunFolder(path).settings().method.name)) for path in runs]
    panels = mask_states(loaded, data_dir, PAIRS_A_LANGUAGE if sample is None else sample)
    summaries = plot_mask_states(panels, loaded[0].task.labels, out, 0)["panels"]
    for panel in summaries:
        mixing = "unknown" if panel["mixing"] is None else f"{panel['mixing']:.2f}"
        print(f"({panel['panel']}) {panel['title']}, {' '.join(panel['languages'])}: language mixing {mixing}")
    print(out)
    return summaries
