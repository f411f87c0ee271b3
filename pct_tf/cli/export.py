"""pct export"""

import argparse

from pct_tf.cli.options import add_own_method_flag
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.runs.run import EXPORT_FORMATS, load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--to", choices=EXPORT_FORMATS, default="savedmodel", help="default: savedmodel")
    parser.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        help="a SavedModel or LiteRT model is the next version in DIR: DIR/1, DIR/2, ...",
    )
    parser.add_argument(
        "--int8-embeddings", action="store_true", help="store a SavedModel's word embeddings in 8 bits: half the size"
    )
    parser.add_argument(
        "--check", metavar="FILE", help="compare an 8-bit export with the run on these pairs (default: the last scored)"
    )
    add_own_method_flag(parser)
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("to", "int8_embeddings", "check")}
    trained = load(arguments.run, strategy="cpu", method=arguments.method)
    print(trained.export(arguments.out, read_options=read_options(arguments), **options))
