"""What every figure shares: colours that the colour-blind can tell apart, and matplotlib's settings."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pct_tf.errors import import_extra
from pct_tf.report.terminal import one_line

# Okabe and Ito's palette, less its yellow, which is faint on white. A series takes a marker with its colour.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#E69F00", "#CC79A7", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "p", ">", "<")
CHANCE_LOOK: dict[str, Any] = {"color": "#555555", "linestyle": ":", "linewidth": 1}
# In the metadata of a PDF or PNG, by which a later report knows that it may replace the file.
MAKER = "pct report"

_SETTINGS = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.h_pad": 0.09,
    "figure.constrained_layout.w_pad": 0.09,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a run's name is a dollar sign
    "svg.fonttype": "none",  # the viewer has fonts for scripts that matplotlib's font lacks
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "pct",  # the same figure gives the same bytes
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Any]:
    """A figure, in inches, to be drawn and saved inside the block. It needs no display, and leaves no global state."""
    style = import_extra("matplotlib.style", "plots")
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield import_extra("matplotlib.figure", "plots").Figure(figsize=(width, height), layout="constrained")


def render(figure: Any, file_format: str) -> bytes:
    """Save a figure as `svg`, `pdf` or `png`, with no date in it."""
    metadata = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None, "Creator": MAKER}}
    buffer = io.BytesIO()
    about = metadata.get(file_format, {"Software": MAKER})
    # The picture grows to hold whatever reaches past its edge.
    figure.savefig(buffer, format=file_format, dpi=150, metadata=about, bbox_inches="tight")
    return buffer.getvalue()


def series_style(place: int) -> dict[str, str]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def published_look(linestyle: str) -> dict[str, Any]:
    return {"color": "#555555", "marker": "o", "markerfacecolor": "white", "linestyle": linestyle}


def short(text: str, length: int = 60) -> str:
    return one_line(text if len(text) <= length else text[: length - 1] + "…")


def wrapped(text: str, width: int = 44) -> str:
    return textwrap.fill(one_line(text), width)


def text_height(texts: Iterable[str]) -> float:
    """The inches that a legend, or an axis with a row for each of these names, takes."""
    return sum(0.18 * (wrapped(text).count("\n") + 1) + 0.07 for text in texts)


def add_legend(target: Any, entries: list[tuple[str, dict[str, Any]]], **options: Any) -> None:
    """A legend on a figure or its axes, from (text, line properties) entries."""
    line = import_extra("matplotlib.lines", "plots").Line2D
    legend = target.legend([line([], [], **look) for _, look in entries], ["-"] * len(entries), **options)
    # Set afterwards, since some matplotlib versions leave out an entry that starts with an underscore.
    for label, (text, _) in zip(legend.get_texts(), entries, strict=True):
        label.set_text(wrapped(text))
