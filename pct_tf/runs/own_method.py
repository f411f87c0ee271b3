"""A user's own method, named as MODULE:NAME. Only a name that the user gives is imported, never one from a run."""

import importlib
import os
import sys
from dataclasses import replace

from pct_tf.errors import InputError
from pct_tf.runs.code_digest import code_digest
from pct_tf.tasks.method import Method, as_method
from pct_tf.training.strategy import load_tensorflow


def find_method(method: str | Method, strategy: str) -> Method:
    """A Method as it is, a built-in one by name, or NAME from a module on Python's path or in the current folder."""
    found = as_method(_imported(method, strategy) if isinstance(method, str) and ":" in method else method)
    return replace(found, code=code_digest(found.model)) if found.model and not found.code else found


def _imported(method: str, strategy: str) -> Method:
    module_name, _, name = method.partition(":")
    if not all(word.isidentifier() for word in (*module_name.split("."), name)) or module_name.endswith(".py"):
        raise InputError(f"{method!r} is not of the form MODULE:NAME. For METHOD in ideas/js.py, give ideas.js:METHOD.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    # The module will import TensorFlow, and a TPU must be made ready before that.
    load_tensorflow(strategy)
    try:
        found = getattr(importlib.import_module(module_name), name, None)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {module_name} from {os.getcwd()} or Python's path: {error}.") from error
    if not isinstance(found, Method):
        raise InputError(f'{method} is not a Method. In that module, write: {name} = pct_tf.Method("NAME", SUBCLASS)')
    return found
