"""pct import"""

import argparse

from pct_tf.runs.importing import import_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a sequence classifier's folder or hub name, or a folder of save_pretrained"
    )
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    parser.add_argument("--labels", metavar="A,B,...", help="names for its labels, in their order (default: its own)")
    parser.add_argument(
        "--max-length",
        type=int,
        metavar="N",
        help="tokens in a pair; a longer premise is searched (default: up to 512)",
    )
    parser.add_argument("--no-search", dest="search", action="store_false", help="cut a long premise instead")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("out", "labels", "max_length", "search", "overwrite")}
    imported = import_model(arguments.model, **options)
    print(f"{imported.path}: {', '.join(imported.labels)}")
