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
from pct_tf.runs.journal import resuming
from pct_tf.runs.prediction import Answerer, answer_chunks, run_answerer
from pct_tf.runs.trained import Trained

_IF_ANY = ("problem", "cut", "passages", "sentences")


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser, or_export=True)
    parser.add_argument("file", metavar="FILE", help="the pairs, or - for standard input")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write the input's columns and ours: .csv, .tsv, .jsonl or .xlsx; or a page, .html. A killed job resumes",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the --out file if it exists")
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    if is_export(arguments.run):
        refuse_for_export(arguments)
        answerer = Exported(arguments.run).answerer()
    else:
        answerer = run_answerer(Trained(arguments.run, arguments.strategy, arguments.method), hurry=True)
    if arguments.out:
        _write(answerer, arguments)
        return
    for _, results in answer_chunks(answerer, arguments.file, read_options(arguments)):
        lines = []
        for row in results.to_dict("records"):
            chances = {label: row[f"probability_{label}"] for label in answerer.task.labels}
            answer = {"label": row["label"], "probabilities": None if row["problem"] else chances}
            lines.append(json.dumps(answer | {name: row[name] for name in _IF_ANY if row.get(name)}))
        print("\n".join(lines), flush=True)


def _write(answerer: Answerer, arguments: argparse.Namespace) -> None:
    check_output_path(arguments.out, ".html")
    source, out = Path(arguments.file).expanduser(), Path(arguments.out)
    if out.suffix.lower() == ".xlsx" and out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the input, and would lose its other sheets and its formulas. Choose another --out.")
    refuse_existing(arguments.out, arguments.overwrite)
    with resuming(answerer, out) as answerer:
        chunks = answer_chunks(answerer, arguments.file, read_options(arguments))
        if out.suffix.lower() == ".html":
            write_page(out, ((chunk.pairs, results) for chunk, results in chunks))
        else:
            write_predictions(out, ((chunk.original, results) for chunk, results in chunks))
