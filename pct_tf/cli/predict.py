"""pct predict"""

import argparse
import json
from pathlib import Path

from pct_tf.cli.options import add_run_argument, refuse_existing, refuse_for_export
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.data.writer import check_output_path, write_predictions
from pct_tf.deploy.exported import Exported
from pct_tf.deploy.folders import is_export
from pct_tf.documents.claims_page import write_page
from pct_tf.errors import InputError
from pct_tf.runs.prediction import predict_chunks
from pct_tf.runs.trained import Trained


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser, or_export=True)
    parser.add_argument("file", metavar="FILE", help="the pairs, or - for standard input")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write the input's columns and ours: .csv, .tsv, .jsonl or .xlsx; or a page, .html",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the --out file if it exists")
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    if is_export(arguments.run):
        refuse_for_export(arguments)
        exported = Exported(arguments.run)
        labels, chunks = exported.task.labels, exported.predict_chunks(arguments.file, read_options(arguments))
    else:
        trained = Trained(arguments.run, arguments.strategy, arguments.method)
        labels, chunks = (
            trained.task.labels,
            predict_chunks(trained, arguments.file, read_options(arguments), hurry=True),
        )
    if arguments.out:
        check_output_path(arguments.out, ".html")
        source, out = Path(arguments.file).expanduser(), Path(arguments.out)
        if out.suffix.lower() == ".xlsx" and out.exists() and source.exists() and out.samefile(source):
            raise InputError(
                f"{out} is the input, and would lose its other sheets and its formulas. Choose another --out."
            )
        refuse_existing(arguments.out, arguments.overwrite)
        if out.suffix.lower() == ".html":
            write_page(out, ((chunk.pairs, results) for chunk, results in chunks))
        else:
            write_predictions(out, ((chunk.original, results) for chunk, results in chunks))
        return
    for _, results in chunks:
        lines = []
        for label, *probabilities, problem, cut, passages in results.itertuples(index=False, name=None):
            answer = {"label": label, "probabilities": dict(zip(labels, probabilities, strict=True))}
            answer |= {name: value for name, value in (("cut", cut), ("passages", passages)) if value}
            lines.append(json.dumps({"label": None, "probabilities": None, "problem": problem} if problem else answer))
        print("\n".join(lines), flush=True)
