"""Progress bars and notices. Both go to stderr; notices go through the `pct_tf` logger."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("pct_tf")


def notice(message: str) -> None:
    """Tell the user of something that does not stop the work."""
    logger.warning(message)


def progress_bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar with the time left. Quick work shows none, and a log file gets a line every half minute."""
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(iterable, desc=description, mininterval=interval, delay=1.0, dynamic_ncols=True, **options)
