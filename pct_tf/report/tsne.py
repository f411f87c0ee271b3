"""Figure 3 of Qi et al.: t-SNE of the hidden state at the mask, and a number for how well the languages mix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.errors import InputError, import_extra
from pct_tf.progress import progress_bar
from pct_tf.report.drawing import COLOURS, MARKERS, add_legend, new_figure, wrapped
from pct_tf.storage import replacing

NEIGHBOURS = 10
OVERVIEW_ROWS = 200
PAIR_ROWS = 1000
FORMATS = (".png", ".pdf", ".svg")
_GREY = "#b5b5b5"
# Labels differ by colour alone in the two-language panels, so the first three differ in lightness too.
_LABEL_COLOURS = [COLOURS[index] for index in (6, 1, 3, 2, 4, 5, 0)]


def language_mixing(states: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """For each language: 0 if its rows [rows, hidden] keep to themselves, up to 1 if they lie among the others.

    This is the share of other languages among a row's nearest neighbours, over the share that chance would give.
    The row's nearest neighbour in every language is set aside first: it may be the row's own translation, which would
    make languages look mixed that only run in parallel. Empty for one language, or fewer than three rows in any.
    """
    numbers, names = pd.factorize(groups)
    sizes = np.bincount(numbers)
    if len(names) < 2 or sizes.min() < 3:
        return {}
    centred = states - states.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    similarity = unit @ unit.T
    np.fill_diagonal(similarity, -np.inf)
    for number in range(len(names)):
        columns = np.flatnonzero(numbers == number)
        similarity[np.arange(len(unit)), columns[similarity[:, columns].argmax(axis=1)]] = -np.inf
    count = min(NEIGHBOURS, sizes.min() - 2)
    neighbours = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
    foreign = (numbers[neighbours] != numbers[:, None]).mean(axis=1)
    chance = 1 - (sizes - 2) / (len(unit) - len(names) - 1)
    return {str(name): float(min(1, foreign[numbers == i].mean() / chance[i])) for i, name in enumerate(names)}


def check_figure_path(out: str | Path) -> None:
    """Refuse, before any long work, a figure that could not be drawn or saved."""
    if Path(out).suffix.lower() not in FORMATS or Path(out).is_dir():
        raise InputError(f"cannot save a figure as {out}. Give a file name that ends in {', '.join(FORMATS)}.")
    for module in ("matplotlib", "sklearn"):
        import_extra(module, "plots")


def plot_mask_states(
    panels: Sequence[tuple[str, pd.DataFrame, np.ndarray]], labels: Sequence[str], out: str | Path, seed: int = 0
) -> dict[str, Any]:
    """Draw a row for each (title, table with group and label, states [rows, hidden]), and save the figure as `out`.

    The columns show all languages, then English with Arabic, then English with Urdu; other languages stand in for
    those that are absent. Returns {"panels": [{"panel", "title", "languages", "rows", "mixing", "by_language"}]}.
    """
    check_figure_path(out)
    for title, table, states in panels:
        if np.ndim(states) != 2 or len(states) != len(table) or len(table) < 3:
            raise InputError(
                f"{title}: expected a state for each of 3 or more pairs, and got {np.shape(states)} for {len(table)}."
            )
        if not np.isfinite(states).all():
            raise InputError(f"{title}: its hidden states are not finite, so training diverged. Plot another run.")
    languages = [str(group) for group in dict.fromkeys(panels[0][1]["group"])]
    if any(set(table["group"]) != set(languages) for _, table, _ in panels):
        raise InputError("the runs have states for different languages. Plot both on the same pairs.")
    featured = _featured(languages)
    views = [(languages, OVERVIEW_ROWS), *(([featured[0], other], PAIR_ROWS) for other in featured[1:])]

    summaries: list[dict[str, Any]] = []
    with new_figure(4.4 * len(views), 4.2 * len(panels) + 1) as figure:
        grid = figure.subplots(len(panels), len(views), squeeze=False)
        for row, column in progress_bar("t-SNE", list(np.ndindex(grid.shape))):
            (title, table, states), (shown, most) = panels[row], views[column]
            rows = _choose(table, shown, most, seed)
            chosen, vectors = table.iloc[rows], np.asarray(states, np.float32)[rows]
            by_language = language_mixing(vectors, chosen["group"].to_numpy())
            summaries.append(
                {
                    "panel": chr(ord("a") + len(summaries)),
                    "title": title,
                    "languages": shown,
                    "rows": len(rows),
                    "mixing": float(np.mean(list(by_language.values()))) if by_language else None,
                    "by_language": by_language,
                }
            )
            axes = grid[row, column]
            draw = _draw_pair if column else _draw_overview
            entries = draw(axes, _embed(vectors, seed), chosen, labels, shown if column else featured)
            axes.set(title=_caption(summaries[-1]), xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color=_GREY)
            if row == len(panels) - 1:
                add_legend(axes, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(out)) as partial:
            figure.savefig(partial, dpi=150, bbox_inches="tight")
    return {"panels": summaries}


def _featured(languages: list[str]) -> list[str]:
    """Choose the source language, and up to two others to draw beside it."""
    source = "en" if "en" in languages else languages[0]
    others = dict.fromkeys(each for each in ("ar", "ur", *reversed(languages)) if each in languages and each != source)
    return [source, *list(others)[:2]]


def _choose(table: pd.DataFrame, languages: list[str], most: int, seed: int) -> np.ndarray:
    generator = np.random.default_rng(seed)
    members = [np.flatnonzero(table["group"] == language) for language in languages]
    return np.concatenate([np.sort(generator.permutation(rows)[:most]) for rows in members])


def _embed(states: np.ndarray, seed: int) -> np.ndarray:
    if len(states) < 3 or not np.ptp(states, axis=0).any():
        return np.zeros((len(states), 2))
    manifold = import_extra("sklearn.manifold", "plots")
    return manifold.TSNE(perplexity=min(30, (len(states) - 1) / 3), random_state=seed).fit_transform(states)


def _draw_overview(
    axes: Any, points: np.ndarray, table: pd.DataFrame, labels: Sequence[str], featured: list[str]
) -> list[tuple[str, dict[str, Any]]]:
    """Draw all languages, with a marker for each label. 15 colours are too many, so only `featured` have one."""
    colours = dict(zip(featured, (COLOURS[3], COLOURS[4], COLOURS[0]), strict=False))
    row_colours = np.array([colours.get(group, _GREY) for group in table["group"]])
    markers = [("x", "o", "+", *MARKERS[1:])[index % 10] for index in range(len(labels))]
    for colour in (_GREY, *colours.values()):
        for index, marker in enumerate(markers):
            rows = (row_colours == colour) & (table["label"] == index).to_numpy()
            axes.plot(*points[rows].T, **_dots(colour, marker), markersize=3.5, markeredgewidth=0.7)
    entries = [(name, {**_dots(colour, "s"), "fillstyle": "full"}) for name, colour in colours.items()]
    if _GREY in row_colours:
        entries.append(("other languages", {**_dots(_GREY, "s"), "fillstyle": "full"}))
    return entries + [(label, _dots("#555555", marker)) for label, marker in zip(labels, markers, strict=True)]


def _draw_pair(
    axes: Any, points: np.ndarray, table: pd.DataFrame, labels: Sequence[str], pair: list[str]
) -> list[tuple[str, dict[str, Any]]]:
    """Draw two languages, with a colour for each label and a marker for each language."""
    colours = [_LABEL_COLOURS[index % len(COLOURS)] for index in range(len(labels))]
    for language, marker in zip(pair, "o+", strict=True):
        for index, colour in enumerate(colours):
            rows = ((table["group"] == language) & (table["label"] == index)).to_numpy()
            axes.plot(*points[rows].T, **_dots(colour, marker), markersize=4, markeredgewidth=0.7)
    entries = [
        (label, {**_dots(colour, "s"), "fillstyle": "full"}) for label, colour in zip(labels, colours, strict=True)
    ]
    return entries + [(language, _dots("#555555", marker)) for language, marker in zip(pair, "o+", strict=True)]


def _dots(colour: str, marker: str) -> dict[str, Any]:
    return {"color": colour, "marker": marker, "linestyle": "none", "fillstyle": "none"}


def _caption(summary: dict[str, Any]) -> str:
    languages, by_language = summary["languages"], summary["by_language"]
    shown = " and ".join(languages) if len(languages) < 3 else f"{len(languages)} languages"
    mixing = (
        f"language mixing {summary['mixing']:.2f}" if by_language else "too few languages or pairs to measure mixing"
    )
    if len(by_language) > 2:
        least = sorted(by_language, key=by_language.get)[:2]
        mixing += f" (least: {', '.join(f'{name} {by_language[name]:.2f}' for name in least)})"
    heading = f"({summary['panel']}) {summary['title']}: {shown}"
    return f"{wrapped(heading, 54)}\n{wrapped(mixing, 54)}"
