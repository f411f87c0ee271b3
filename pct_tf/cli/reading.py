"""The flags that say how a pair file is read, for every command that takes one."""

import argparse
import dataclasses

from pct_tf.data.options import QUOTING, ReadOptions

_COLUMNS = {
    "premise": "the first sentence",
    "hypothesis": "the second sentence",
    "label": "the label",
    "language": "the language code",
    "premise-language": "the premise's language, where it differs",
    "id": "an id that translations of a pair share",
    "question": "the question that the hypothesis answers",
}


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading a pair file", "Each is worked out from the file unless given. A COLUMN is a name, or a number from 1."
    )
    for role, meaning in _COLUMNS.items():
        group.add_argument(f"--{role}-column", metavar="COLUMN", help=meaning)
    group.add_argument("--label-order", metavar="A,B,...", help="the labels that 0, 1, ... stand for")
    group.add_argument(
        "--label-map",
        metavar="A=X,B=Y+Z,...",
        help="the task's label for each of the file's; in evaluate, one may stand for several",
    )
    group.add_argument("--language", metavar="CODE", help="for rows that give none (default: the source language)")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 or shift_jis")
    group.add_argument("--separator", metavar="MARK", help="tab, comma, semicolon, pipe, or any one character")
    group.add_argument("--quoting", choices=QUOTING, default="auto", help="csv: quotes enclose cells; none: plain text")
    group.add_argument("--no-header", action="store_true", help="the first row is a pair")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--drop-placeholders", action="store_true", help="leave out rows with NS for a sentence")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    names = {field.name for field in dataclasses.fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in vars(arguments).items() if name in names})
