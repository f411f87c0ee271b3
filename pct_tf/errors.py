"""The exception that stands for a user's mistake, and the pieces of its messages."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

_on_command_line = ContextVar("on_command_line", default=False)


class InputError(ValueError):
    """A file, a setting or the environment is wrong. The message gives the cause and the fix."""

    # By this, AutoGraph knows that it can raise the same class again, where it would give a StagingError.
    __init__ = Exception.__init__


class DamagedFile(InputError):
    """A file that we wrote is missing, empty or cut short. Some callers can go on without it."""


class Unavailable(InputError):
    """A server did not give a file. Another source may, and other work can go on without it."""


def option(name: str, value: object = None, *, flag: str | None = None) -> str:
    """An argument as its user writes it: `max_length=256` in Python, and `--max-length 256` on the command line.

    `flag` is the command line's whole spelling, where that does not follow from the name.
    """
    if not _on_command_line.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    return flag or "--" + name.replace("_", "-") + ("" if value is None or value is True else f" {value}")


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within the block, `option` gives flags."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the `known` ones, with the nearest as a suggestion."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module}, which is not installed. In the pct-tf checkout, run: pip install '.[{extra}]'"
        ) from error
