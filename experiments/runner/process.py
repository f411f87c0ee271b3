"""Calling a function in a process of its own, which stops when this one does."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any

from pct_tf.errors import InputError, naming_flags
from pct_tf.progress import showing_notices
from pct_tf.training.runtime import tune_process

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class OutOfTime(Exception):
    """A process was stopped at the time that `stopping_at` set."""


@contextmanager
def stopping_at(deadline: float | None) -> Iterator[None]:
    """Within the block, a process that still runs at this `time.monotonic()` checkpoints and stops."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def in_new_process(name: str, function: Callable[[], Any]) -> Any:
    """TensorFlow keeps a traced model's variables until its process ends, and a device holds only a few models."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(function, sender))
    child.start()
    sender.close()
    # A terminal sends Ctrl-C to the child as well; a SIGTERM is passed on. Either way the child checkpoints first.
    handlers: dict[int, Any] = {signal.SIGINT: signal.SIG_IGN, signal.SIGTERM: lambda *_: child.terminate()}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    deadline, is_late = _deadline.get(), False
    try:
        if is_late := deadline is not None and not receiver.poll(max(deadline - time.monotonic(), 0)):
            child.terminate()
        outcome = receiver.recv()
    except EOFError:
        outcome = None
    finally:
        child.join()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if is_late and (outcome is None or isinstance(outcome, KeyboardInterrupt)):
        raise OutOfTime
    if outcome is None:
        cause = ", most likely for lack of memory: try --accumulation 4" if child.exitcode == -signal.SIGKILL else ""
        raise InputError(f"the process of {name} ended with status {child.exitcode}{cause}. The same command resumes.")
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _child(function: Callable[[], Any], sender: Connection) -> None:
    tune_process()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with showing_notices(), naming_flags(), suppress(BrokenPipeError):
        try:
            sender.send(function())
        except (InputError, OSError, KeyboardInterrupt) as error:
            sender.send(error)


def _stop_with_parent() -> None:
    """A killed script passes no signal on, and its child would go on holding the device and the run's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
