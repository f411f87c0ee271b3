"""Runs in the release's process: a command line for each flag, and each choice, of every command and script."""

import argparse
from pathlib import Path

from pct_tf.training.presets import PRESETS

import pct_tf
from pct_tf.cli.main import COMMANDS

# The worker gives a program these two.
accepts, parser_of = globals()["accepts"], globals()["parser_of"]

# For the flags whose parser does not list their values.
VALUES = {
    "distribution": ["yes=0.7,no=0.3"],
    "only": ["training,reading"],
    "preset": list(PRESETS),
    "method": ["pct", "pct,ft,dp,sp,mp", "bilstm,attention"],
}


def values(action):
    """Each list of words that may follow a flag."""
    if action.nargs == 0:
        return [[]]
    samples = action.choices or VALUES.get(action.dest) or {int: ["2"], float: ["0.5"]}.get(action.type)
    samples = samples or [action.default if isinstance(action.default, str) else "x"]
    count = 2 if action.nargs in ("+", "*") else action.nargs if isinstance(action.nargs, int) else 1
    return [[str(sample)] * count for sample in samples]


def lines(words, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from lines([*words, name], child)
            return
    start = [*words, *(word for action in parser._actions if not action.option_strings for word in values(action)[0])]
    flags = [action for action in parser._actions if action.option_strings and action.dest != "help"]
    groups = [group._group_actions for group in parser._mutually_exclusive_groups if group.required]
    for action in flags:
        needed = [other for other in flags if other.required and other is not action]
        needed += [group[0] for group in groups if action not in group]
        others = [word for other in needed for word in (other.option_strings[0], *values(other)[0])]
        for flag in action.option_strings:
            tried = [[*start, *others, flag, *value] for value in values(action)]
            accepted = [line for line in tried if accepts(line)]
            assert accepted, f"the release itself refuses {tried}"
            yield from accepted


answer = [["pct", "--version"]]
for name in COMMANDS:
    (commands,) = parser_of(["pct", name])[0]._subparsers._group_actions
    answer += lines(["pct", name], commands.choices[name])
for script in sorted(Path(pct_tf.__file__).parents[1].glob("experiments/*.py")):
    words = ["python", f"experiments/{script.name}"]
    answer += lines(words, parser_of(words)[0])
