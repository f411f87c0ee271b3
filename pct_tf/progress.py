"""Progress bars and notices. Both go to stderr; notices go through the `pct_tf` logger."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("pct_tf")


def notice(message: str) -> None:
    """Tell the user of something that does not stop the work."""
    logger.warning(message)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(f"note: {record.getMessage()}", sys.stderr)


@contextmanager
def showing_notices() -> Iterator[None]:
    """For programs of our own. A library user's notices go wherever their logging sends them."""
    handler, propagate = _AboveProgressBars(), logger.propagate
    logger.addHandler(handler)
    # TensorFlow's logging can add a handler to the root logger, which would show each notice twice.
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate


@contextmanager
def muted_notices() -> Iterator[None]:
    def refuse(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)


def progress_bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar with the time left. Quick work shows none, and a log file gets a line every half minute."""
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(iterable, desc=description, mininterval=interval, delay=1.0, dynamic_ncols=True, **options)


def duration(seconds: float) -> str:
    hours = seconds / 3600
    return (
        f"{hours / 24:,.0f} days"
        if hours > 48
        else f"{hours:.1f} hours"
        if hours > 1.5
        else f"{math.ceil(60 * hours)} min"
    )
