"""pct calibrate"""

import argparse

import pandas as pd

from pct_tf.cli.options import add_run_argument
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.runs.run import load


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="pairs like those you will predict; some may have a label"
    )
    parser.add_argument("--data-dir", metavar="DIR", help="in place of FILE, the text of the benchmark's dev split")
    parser.add_argument("--sample", type=int, metavar="N", help="use N pairs a language")
    parser.add_argument(
        "--distribution",
        type=_distribution,
        metavar="LABEL=X,...",
        help="each label's share (default: as the file's labels tell)",
    )
    parser.add_argument("--replace", action="store_true", help="calibrate a language again")
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    trained = load(arguments.run, strategy=arguments.strategy, method=arguments.method)
    same_names = {name: getattr(arguments, name) for name in ("data_dir", "sample", "distribution", "replace")}
    offsets = trained.calibrate(arguments.file, read_options=read_options(arguments), **same_names)
    if offsets:
        table = pd.DataFrame.from_dict(offsets, orient="index", columns=trained.labels)
        print(table.to_string(float_format="{:+.2f}".format))


def _distribution(text: str) -> dict[str, float]:
    try:
        return {label.strip(): float(share) for label, share in (item.rsplit("=", 1) for item in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected the form yes=0.7,no=0.3, not {text!r}") from None
