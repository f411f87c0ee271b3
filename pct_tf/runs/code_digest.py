"""A digest of the code of a user's class, by which runs from before and after an edit are told apart."""

import ast
import functools
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

import numpy as np
import pandas as pd

_LIBRARIES = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))


def code_digest(kind: type) -> str:
    """Digest the class, and the user's own functions, classes and constants that it refers to.

    Comments, layout and the rest of its module do not count. Nor do libraries, or files that it reads as it runs.
    """
    texts = _Walk(kind.__module__.partition(".")[0]).describe(kind)
    return hashlib.sha256("\n".join(texts).encode(errors="backslashreplace")).hexdigest()[:8]


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: dict[int, object] = {}

    def describe(self, value: object, names: tuple[str, ...] = ()) -> Iterator[str]:
        """Yield texts that change when `value` does. Of a module, only the attributes in `names` count."""
        if value is None or isinstance(value, str | bytes | int | float | np.generic):
            yield repr(value)
        elif isinstance(value, ModuleType):
            for name in names if self._is_users(value.__name__) else ():
                if not isinstance(found := vars(value).get(name), ModuleType) or found.__name__.startswith(
                    f"{value.__name__}."
                ):
                    yield from self.describe(found, names)
        elif isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
            yield repr(np.asarray(value).tolist())
        elif isinstance(value, set | frozenset):
            yield from sorted("\n".join(self.describe(item)) for item in value)
        elif isinstance(value, Mapping | list | tuple):
            for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
                yield from self.describe(item) if item is not value else ()
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            for part in self._parts(value):
                yield from self.describe(part, _names(value.__code__) if isinstance(value, FunctionType) else ())

    def _parts(self, value: object) -> list[object]:
        if isinstance(value, FunctionType) and self._is_users(value.__globals__.get("__name__", "")):
            used = [value.__globals__.get(name) for name in _names(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [_source(value.__code__), value.__defaults__, value.__kwdefaults__, *used, *cells]
        if isinstance(value, type) and self._is_users(value.__module__):
            members = {name: each for name, each in vars(value).items() if callable(each) or name[:2] != "__"}
            return [*value.__bases__, dict(sorted(members.items()))]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if wrapped := getattr(value, "__wrapped__", None):
            return [wrapped]
        if self._is_users(type(value).__module__):
            return [type(value), getattr(value, "__dict__", None)]
        return [getattr(value, "__name__", type(value).__name__)]

    def _is_users(self, module: str) -> bool:
        package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
        return package == self._package or (package != "pct_tf" and bool(file) and not str(file).startswith(_LIBRARIES))


def _names(code: CodeType) -> tuple[str, ...]:
    """List the global and attribute names in a function and in those inside it."""
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return tuple(sorted({*code.co_names, *inner}))


@functools.cache  # the file may be edited while this process still runs the old code
def _source(code: CodeType) -> str:
    """Give the source without comments or layout or, lacking it, the bytecode, which differs between Pythons."""
    with suppress(OSError, SyntaxError):
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    constants = [_source(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return repr([code.co_code, code.co_names, constants])
