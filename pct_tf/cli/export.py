"""pct export"""

import argparse

from pct_tf.api.run import EXPORT_FORMATS, load
from pct_tf.cli.options import add_own_method_flag


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--to", choices=EXPORT_FORMATS, default="savedmodel", help="default: savedmodel")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a SavedModel becomes the next version in DIR: DIR/1, DIR/2, ..."
    )
    add_own_method_flag(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    print(load(arguments.run, strategy="cpu", method=arguments.method).export(arguments.out, to=arguments.to))
