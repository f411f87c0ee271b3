"""Flags that several commands share. Those of training are made from the settings' own fields."""

import argparse
import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pct_tf.errors import InputError
from pct_tf.tasks.method import Method
from pct_tf.tasks.settings import PRESET_ONLY, Execution, Settings, field_names, value_type

_FLAGS = {"continue_from": "--from"}
_PLACEHOLDERS = {int: "N", float: "X", tuple: "A,B,...", str: "NAME", Method: "NAME"}


def add_task_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", required=True, metavar="T", help="xnli, pawsx, or the path of a task file")


def add_tokenizer_flags(parser: argparse.ArgumentParser) -> None:
    add_field_flags(parser, Settings, only=["model", "max_length"])
    parser.set_defaults(model=Settings.model, max_length=Settings.max_length)


def add_run_argument(parser: argparse.ArgumentParser, or_export: bool = False) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder" + ", or a SavedModel or LiteRT export" * or_export)
    add_field_flags(parser, Execution, only=["strategy"])
    add_own_method_flag(parser)
    parser.set_defaults(strategy="auto")


def refuse_for_export(arguments: argparse.Namespace, given: dict[str, object] | None = None) -> None:
    """`given` holds more flags that only a run can follow, each with whether it was passed."""
    flags = {"--strategy": arguments.strategy not in ("auto", "cpu"), "--method": arguments.method, **(given or {})}
    for flag in filter(flags.get, flags):
        raise InputError(f"{arguments.run} is an export, which answers in one way. Drop {flag}, or name the run.")


def add_own_method_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", metavar="MODULE:NAME", help="your own Method, if it changes how the run predicts")


def add_field_flags(parser: Any, kind: type, only: Collection[str] | None = None, skip: Collection[str] = ()) -> None:
    """A flag for each field of Settings or Execution. A flag that is not given stays None."""
    for field in dataclasses.fields(kind):
        if field.name in (*skip, *PRESET_ONLY) or (only is not None and field.name not in only):
            continue
        options: dict[str, Any] = {"dest": field.name, "help": field.metadata["help"]}
        held = value_type(field)
        if held is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif "choices" in field.metadata:
            options["choices"] = field.metadata["choices"]
        else:
            options |= {"type": held if held in (int, float) else str, "metavar": _PLACEHOLDERS[held]}
        parser.add_argument(_FLAGS.get(field.name, "--" + field.name.replace("_", "-")), **options)


def given_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(arguments, name, None) for name in field_names(Settings) + field_names(Execution)}
    return {name: value for name, value in values.items() if value is not None}


def refuse_existing(path: str | Path, overwrite: bool) -> None:
    if Path(path).exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
