"""pct threshold"""

import argparse

from pct_tf.cli.options import add_run_argument
from pct_tf.cli.reading import add_reading_flags, read_options
from pct_tf.errors import InputError
from pct_tf.report.terminal import percent, percent_range
from pct_tf.runs.run import load


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--label", metavar="NAME", help="the label that the threshold is for")
    how = parser.add_mutually_exclusive_group(required=True)
    how.add_argument("--at", type=float, metavar="X", help="answer the label just when its probability is X or more")
    how.add_argument("--wanted-precision", type=float, metavar="P", help="the share of such answers that must be right")
    how.add_argument("--remove", action="store_true", help="answer the likeliest label again")
    parser.add_argument(
        "--pairs",
        metavar="FILE",
        help="labelled pairs to measure on (default: those that calibrated, or held-out ones)",
    )
    add_reading_flags(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.label is None and not arguments.remove:
        raise InputError("name the threshold's label with --label.")
    found = load(arguments.run, strategy=arguments.strategy, method=arguments.method).set_threshold(
        None if arguments.remove else arguments.label,
        read_options=read_options(arguments),
        **{name: getattr(arguments, name) for name in ("at", "wanted_precision", "pairs")},
    )
    if found is None:
        print(f"{arguments.run} has no threshold now.")
        return
    print(f"{found['label']} is the answer from a probability of {found['probability']:.4g}.")
    if found["pairs"]:
        interval = f" (95% interval {percent_range(found['interval'])})" if found["interval"] else ""
        basis = f"On {found['pairs']:,} pairs"
        if found["labelled"] < found["pairs"]:
            basis = f"Estimated from the model's scores of {found['pairs']:,} pairs, {found['labelled']:,} with a label"
        print(
            f"{basis}, in percent: precision {percent(found['precision'])}{interval}, "
            f"recall {percent(found['recall'])}."
        )
