"""pct evaluate"""

import argparse
import json

from pct_tf.cli.options import add_run_argument, refuse_for_export
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.data.scenarios import SCENARIOS
from pct_tf.deploy.exported import Exported
from pct_tf.deploy.folders import is_export
from pct_tf.report.terminal import format_scores
from pct_tf.runs.evaluation import Request
from pct_tf.runs.run import load


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser, or_export=True)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--test", metavar="FILE", help="your labelled pairs")
    source.add_argument("--data-dir", metavar="DIR", help="score the task's benchmark, kept in or fetched to DIR")
    parser.add_argument("--split", choices=("test", "dev"), default="test", help="of the benchmark (default: test)")
    parser.add_argument("--corpus", choices=("snli", "multinli"), help="score this English corpus in place of XNLI")
    parser.add_argument("--languages", metavar="A,B,...", help="default: all")
    parser.add_argument("--sample", type=int, metavar="N", help="N pairs a language, the same ones in each")
    parser.add_argument("--sample-seed", type=int, default=0, metavar="S", help="default: 0")
    parser.add_argument("--scenario", choices=SCENARIOS, default="transfer", help="default: transfer")
    parser.add_argument("--translations", metavar="FILE", help="for translate-test, in place of XNLI-MT's")
    parser.add_argument(
        "--templates",
        choices=("own", "source"),
        help="which template asks a language (default: those that the method trained in)",
    )
    parser.add_argument(
        "--answers",
        choices=("labels", "vocabulary"),
        default="labels",
        help="take the best label word, or the best of all",
    )
    parser.add_argument("--no-calibration", action="store_true", help="leave out the offsets of `pct calibrate`")
    parser.add_argument("--rescore", action="store_true", help="score again, even if the run holds this result")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    same_names = "test data_dir split languages sample sample_seed scenario translations"
    pairs = {name: getattr(arguments, name) for name in same_names.split()}
    pairs |= {"corpus_name": arguments.corpus, "read_options": read_options(arguments)}
    if is_export(arguments.run):
        ways = {"--templates": arguments.templates, "--no-calibration": arguments.no_calibration}
        refuse_for_export(arguments, ways | {"--answers": arguments.answers != "labels"})
        result = Exported(arguments.run).evaluate(Request(**pairs))
    else:
        result = load(arguments.run, strategy=arguments.strategy, method=arguments.method).evaluate(
            templates=arguments.templates,
            answers=arguments.answers,
            calibrated=not arguments.no_calibration,
            rescore=arguments.rescore,
            **pairs,
        )
    print(json.dumps(result, ensure_ascii=False) if arguments.json else format_scores(result))
