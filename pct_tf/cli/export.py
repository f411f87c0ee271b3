"""pct export"""

import argparse

from pct_tf.api.run import load
from pct_tf.export.formats import FORMATS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--to", choices=FORMATS, default=FORMATS[0], help=f"the format (default: {FORMATS[0]})")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a SavedModel becomes the next version in DIR: DIR/1, DIR/2, ..."
    )
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    print(load(arguments.run, strategy="cpu").export(arguments.out, to=arguments.to))
