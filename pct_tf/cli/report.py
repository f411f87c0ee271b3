"""`pct report`: compare runs with each other and with the papers."""

import argparse
import sys
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="a scored run, a result file, or a folder that holds either"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="also write HTML, Markdown, LaTeX, CSV, and figures as PDF and PNG"
    )
    parser.add_argument(
        "--baseline", metavar="NAME", help="the run, method or system to test the others against (default: plain PCT)"
    )
    parser.add_argument("--split", help="keep only results on this split: test, dev, or a test file's name")
    parser.add_argument(
        "--scenario", choices=("transfer", "translate-test", "cross"), help="keep only results in this scenario"
    )
    add_name_flag(parser)
    parser.add_argument("--each-seed", action="store_true", help="add a row for each seed of a system")
    parser.add_argument(
        "--format", choices=("text", "markdown", "latex", "csv"), default="text", help="what to print (default: text)"
    )
    parser.set_defaults(handler=run)


def add_name_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "call a row NAME. ROW is a method, or a run's folder with or without its -seedN. May be repeated"
    parser.add_argument("--name", nargs=2, action="append", default=[], metavar=("ROW", "NAME"), help=meaning)


def run(arguments: argparse.Namespace) -> None:
    from pct_tf.report.files import write_report
    from pct_tf.report.formats import format_markdown, format_report, format_scores_csv
    from pct_tf.report.latex import format_latex
    from pct_tf.report.sections import build_report
    from pct_tf.runs.basis import read_current_results

    report = build_report(
        read_current_results(arguments.runs),
        baseline=arguments.baseline,
        split=arguments.split,
        scenario=arguments.scenario,
        each_seed=arguments.each_seed,
        names=dict(arguments.name),
    )
    if arguments.out:
        written = write_report(report, arguments.out)
        names = ", ".join(dict.fromkeys(path.relative_to(arguments.out).parts[0] for path in written))
        print(f"wrote {names} in {arguments.out}", file=sys.stderr)
    formats = {
        "text": format_report,
        "markdown": format_markdown,
        "latex": format_latex,
        "csv": format_scores_csv,
    }
    print(formats[arguments.format](report))
