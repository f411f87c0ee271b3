"""The command line that the experiment scripts share."""

import argparse
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from experiments.runner import process
from experiments.runner.runs import NOT_FLAGS
from pct_tf.cli.options import add_field_flags
from pct_tf.cli.report import add_name_flag
from pct_tf.errors import InputError
from pct_tf.runs.own_method import find_method
from pct_tf.tasks.method import TRANSFORMER_METHODS
from pct_tf.tasks.settings import Execution, Settings


def number_list(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(item) for item in text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected whole numbers such as 1,2,3, not {text!r}") from None


def name_list(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name.strip() for name in text.split(",")))
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected some of {','.join(choices)}, not {text!r}")
        return names

    return parse


def shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 2/3, not {text!r}")
    return int(found[1]), int(found[2])


def add_shard_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "do only the I-th of N shares of the runs, for N machines that get the same other flags"
    parser.add_argument("--shard", type=shard, default=(1, 1), metavar="I/N", help=meaning)


def add_method_flag(parser: argparse.ArgumentParser, default: Sequence[str]) -> None:
    def parse(text: str) -> list[str]:
        names = dict.fromkeys(name.strip() for name in text.split(","))
        return [name if ":" in name else name_list(TRANSFORMER_METHODS)(name)[0] for name in names]

    choices = f"some of {', '.join(TRANSFORMER_METHODS)}, or MODULE:NAME of your own Method"
    parser.add_argument("--method", type=parse, default=list(default), help=f"{choices} (default: {','.join(default)})")


def named_methods(arguments: argparse.Namespace) -> dict[str, str]:
    """Each value of --method by its method's name. A user's module loads TensorFlow, so it is imported elsewhere."""
    methods: dict[str, str] = {}
    for method in arguments.method:
        look_up = functools.partial(_method_name, method)
        name = process.in_new_process(method, look_up) if ":" in method else method
        if methods.setdefault(name, method) != method:
            raise InputError(f"{methods[name]} and {method} are both named {name!r}. Give each a name of its own.")
    return methods


def _method_name(method: str) -> str:
    return find_method(method, "cpu").name


def experiment_parser(description: str | None, name: str, seeds: str = "1,2,3,4,5") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs", name), metavar="DIR", help=f"default: runs/{name}")
    parser.add_argument(
        "--data-dir", default="data", metavar="DIR", help="where data is kept or fetched to (default: data)"
    )
    parser.add_argument("--task", default="xnli", metavar="TASK", help="xnli, pawsx or a task file (default: xnli)")
    parser.add_argument("--train", metavar="FILE", help="train on these pairs, in place of the task's benchmark")
    parser.add_argument("--test", metavar="FILE", help="score these pairs, in place of the task's benchmark")
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="SETTING=A,B,...",
        help="train with each value, choose on dev, and test the choice: learning-rate=1e-5,2e-5. Repeat it for a grid",
    )
    parser.add_argument("--dev", metavar="FILE", help="with --test, the pairs that --sweep chooses on")
    add_name_flag(parser)
    add_shard_flag(parser)
    parser.add_argument("--seeds", type=number_list, default=seeds, metavar="A,B,...", help=f"default: {seeds}")
    parser.add_argument(
        "--split", choices=("test", "dev"), default="test", help="choose settings on dev (default: test)"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="test on N pairs a language (default: all)")
    parser.add_argument("--languages", metavar="A,B,...", help="test on these languages (default: all)")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, their state and their cost, and stop")
    parser.add_argument("--drop-weights", action="store_true", help="delete each run's weights once it is scored")
    parser.add_argument(
        "--spare-seeds", type=number_list, default=[], metavar="A,B,...", help="--drop-weights spares these seeds"
    )
    parser.add_argument("--results", type=Path, metavar="DIR", help="also write each small result file here")
    add_field_flags(
        parser.add_argument_group("settings", "Each overrides the recipe in every run."), Settings, skip=NOT_FLAGS
    )
    add_field_flags(parser.add_argument_group("execution"), Execution)
    return parser
