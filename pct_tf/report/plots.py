"""The plots of a report. Each function gives the bytes of an svg, pdf or png file, or None if it has no data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pct_tf.analysis import published_rows
from pct_tf.report.drawing import (
    CHANCE_LOOK,
    COLOURS,
    add_legend,
    new_figure,
    published_look,
    render,
    series_style,
    short,
    text_height,
    wrapped,
)
from pct_tf.report.results import is_loss
from pct_tf.report.sections import Section
from pct_tf.report.systems import System
from pct_tf.report.terminal import NO_LABEL_HEADING

WIDTH = 11.0
_SERIES_A_PANEL = 7
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
_LOSSES: dict[str, tuple[str, dict[str, Any]]] = {
    "original_loss": ("cross-entropy, original question", {"color": COLOURS[0], "linestyle": "-"}),
    "augmented_loss": ("cross-entropy, augmented question", {"color": COLOURS[1], "linestyle": "--"}),
    "consistency_loss": ("consistency", {"color": COLOURS[2], "linestyle": ":", "linewidth": 2}),
    "loss": ("total", {"color": COLOURS[3], "linestyle": "-."}),
}


def accuracy_by_language(section: Section, file_format: str) -> bytes:
    panels = []
    for shots in dict.fromkeys(system.shots for system in section.systems):
        alike = [system for system in section.systems if system.shots == shots]
        size = math.ceil(len(alike) / math.ceil(len(alike) / _SERIES_A_PANEL))
        panels += [alike[start : start + size] for start in range(0, len(alike), size)]
    all_series = list(dict.fromkeys(system.series for system in section.systems))
    height = max(3.2, *(text_height(system.name for system in systems) + 1.2 for systems in panels))
    with new_figure(WIDTH, height * len(panels)) as figure:
        for axes, systems in zip(figure.subplots(len(panels), squeeze=False, sharey=True)[:, 0], panels, strict=True):
            entries: list[tuple[str, dict[str, Any]]] = []
            for place, system in enumerate(systems):
                look = {**series_style(all_series.index(system.series)), "linestyle": "none", "markersize": 6}
                shift = 0.7 * ((place + 0.5) / len(systems) - 0.5)
                x = [section.groups.index(group) + shift for group in system.groups]
                low, high = 100 * np.array([system.interval(group) for group in system.groups]).T
                axes.vlines(x, low, high, color=look["color"], linewidth=0.8, alpha=0.6)
                if system.difference() is not None:
                    published = np.array([system.published(group) for group in system.groups], float)
                    axes.plot(x, 100 * published, **look, markerfacecolor="white")
                axes.plot(x, [100 * system.accuracy(group) for group in system.groups], **look)
                entries.append((system.name, look))
            if any(system.difference() is not None for system in systems):
                entries.append(("hollow: its published row", published_look("none")))
            for column in range(1, len(section.groups), 2):
                axes.axvspan(column - 0.5, column + 0.5, color="#f4f4f4", zorder=0)
            names = [short(group, 12) for group in section.groups]
            axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 60 else 0)
            axes.set(xlabel="language", xlim=(-0.5, len(names) - 0.5))
            _finish_accuracy(axes, section, entries)
        return render(figure, file_format)


def accuracy_against_shots(section: Section, file_format: str) -> bytes | None:
    """With only one K there is no curve to draw, so each system then gets a row of its own."""
    few_shot = [system for system in section.systems if system.shots]
    if len({system.shots for system in few_shot}) < 2:
        return _accuracy_by_system(section, few_shot, file_format) if few_shot else None
    all_series = list(dict.fromkeys(system.series for system in section.systems))
    with new_figure(WIDTH, max(4.2, text_height(all_series) + 1.2)) as figure:
        axes = figure.subplots()
        entries: list[tuple[str, dict[str, Any]]] = []
        ticks = {system.shots for system in few_shot}
        drawn = set()
        for place, series in enumerate(all_series):
            systems = [system for system in few_shot if system.series == series]
            if not systems:
                continue
            look = series_style(place)
            shift = 1.2 ** ((place + 0.5) / len(all_series) - 0.5)  # so that equal scores do not hide each other
            paper = systems[0].counterpart
            if paper and not paper.obstacle and paper.row.method not in drawn:
                drawn.add(paper.row.method)
                rows = [row for row in published_rows("qi", paper.row.table) if row.method == paper.row.method]
                means = [np.mean([row.accuracy[group] for group in paper.accuracy]) for row in rows]
                axes.plot([row.shots for row in rows], means, **{**published_look("--"), **look}, linewidth=1)
                ticks.update(row.shots for row in rows if row.shots)
            points = [(shift * each.shots, 100 * each.accuracy(), 100 * (each.deviation() or 0)) for each in systems]
            axes.errorbar(*zip(*points, strict=True), **look, linewidth=2, elinewidth=1, zorder=3)
            entries.append((series, look))
        if drawn:
            entries.append(("hollow, dashed: published", published_look("--")))
        axes.set(xscale="log", xlabel="K, training pairs a label")
        axes.set_xticks(sorted(ticks), map(str, sorted(ticks)))
        axes.minorticks_off()
        _finish_accuracy(axes, section, entries)
        return render(figure, file_format)


def _accuracy_by_system(section: Section, systems: list[System], file_format: str) -> bytes:
    row_height = max(0.32, *(text_height([each.name]) for each in systems))
    with new_figure(WIDTH, row_height * len(systems) + 1.2) as figure:
        axes = figure.subplots()
        ours: dict[str, Any] = {**series_style(0), "linestyle": "none"}
        scores = np.array([(each.accuracy(), each.deviation() or 0) for each in systems]) * 100
        axes.errorbar(scores[:, 0], range(len(systems)), xerr=scores[:, 1], **ours, zorder=3)
        published = np.array([None if each.difference() is None else each.published() for each in systems], float)
        axes.plot(100 * published, range(len(systems)), **published_look("none"))
        axes.axvline(100 / len(section.labels), **CHANCE_LOOK)
        axes.set_yticks(range(len(systems)), [wrapped(each.name) for each in systems])
        axes.set(xlabel="accuracy (%)", ylim=(len(systems) - 0.5, -0.5))
        axes.grid()
        entries = [("published", published_look("none"))] if np.isfinite(published).any() else []
        add_legend(axes, [("these runs", ours), *entries, ("random answers", CHANCE_LOOK)], **_BESIDE)
        return render(figure, file_format)


def loss_terms(section: Section, file_format: str) -> bytes | None:
    curves: dict[str, dict[str, np.ndarray]] = {}
    shown = []
    for system in section.systems:
        history = system.results[0]["history"]
        terms = {
            key: np.array([(row["step"], row[key]) for row in history if {"step", key} <= row.keys()])
            for key in filter(is_loss, dict.fromkeys(key for row in history for key in row))
        }
        terms = {key: points for key, points in terms.items() if len(points)}
        if "original_loss" in terms:
            terms.pop("loss", None)
        if terms and (system.run, history) not in shown:  # one run may be scored in several ways
            shown.append((system.run, history))
            curves[system.name] = terms
    if not curves:
        return None
    drawn = dict.fromkeys(key for terms in curves.values() for key in terms)
    looks = {key: entry for key, entry in _LOSSES.items() if key in drawn}
    for place, key in enumerate([key for key in drawn if key not in _LOSSES]):
        looks[key] = (key, {"color": COLOURS[4 + place % 3], "linestyle": ("-", "--", ":", "-.")[place // 3 % 4]})
    with new_figure(WIDTH, 2.8 * math.ceil(len(curves) / 3) + 0.4) as figure:
        for axes, (name, terms) in zip(_grid(figure, len(curves), 3), curves.items(), strict=True):
            for key, points in terms.items():
                axes.plot(*points.T, **looks[key][1], marker="o" if len(points) < 3 else "")
            losses = np.concatenate([points[:, 1] for points in terms.values()])
            if losses.min() > 0 and losses.max() > 100 * losses.min():
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:g}")
                axes.minorticks_off()
            axes.locator_params(axis="x", nbins=5, integer=True)
            axes.set(title=_heading(name), xlabel="step", ylabel="loss")
            axes.grid()
        add_legend(figure, list(looks.values()), loc="outside upper left", ncols=4, fontsize=9)
        return render(figure, file_format)


def dev_curves(section: Section, file_format: str) -> bytes | None:
    curves: dict[str, list[list[tuple[float, float]]]] = {}
    for system in section.systems:
        histories = ([row for row in result["history"] if "dev_accuracy" in row] for result in system.results)
        seeds = [[(row["step"], 100 * row["dev_accuracy"]) for row in rows] for rows in histories if rows]
        if seeds and seeds not in curves.values():  # one run may be scored in several ways
            curves[system.name] = seeds
    if not curves:
        return None
    with new_figure(WIDTH, 2.8 * math.ceil(len(curves) / 3)) as figure:
        for axes, (name, seeds) in zip(_grid(figure, len(curves), 3, sharey=True), curves.items(), strict=True):
            for place, points in enumerate(seeds):
                axes.plot(*zip(*points, strict=True), **series_style(place), markersize=3, linewidth=1)
            axes.axhline(100 / len(section.labels), **CHANCE_LOOK)
            axes.locator_params(axis="x", nbins=5, integer=True)
            axes.set(title=_heading(name), xlabel="step", ylabel="dev accuracy (%)")
            axes.grid()
        return render(figure, file_format)


def confusion(section: Section, file_format: str) -> bytes:
    size = len(section.labels)
    columns = 3 if size <= 4 else 1
    height = (3.0 if size <= 4 else 2 + 0.4 * size) * math.ceil(len(section.systems) / columns)
    with new_figure(WIDTH, height) as figure:
        for axes, system in zip(_grid(figure, len(section.systems), columns), section.systems, strict=True):
            _draw_confusion(axes, system)
        return render(figure, file_format)


def _draw_confusion(axes: Any, system: System) -> None:
    labels = [short(label, 16) for label in system.results[0]["labels"]]
    counts = system.confusion()
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.maximum(totals, 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=100, edgecolors="white")
    for (row, column), share in np.ndenumerate(shares):
        text = f"{share:.0f}%" if totals[row, 0] else "-"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color="white" if share > 65 else "black")
    answers = [*labels, NO_LABEL_HEADING][: counts.shape[1]]
    axes.set_xticks(np.arange(len(answers)) + 0.5, answers, rotation=20, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
    axes.set(title=_heading(system.name), xlabel="predicted", ylabel="true", ylim=(len(labels), 0), frame_on=False)
    axes.tick_params(length=0)


def _finish_accuracy(axes: Any, section: Section, entries: list[tuple[str, dict[str, Any]]]) -> None:
    axes.axhline(100 / len(section.labels), **CHANCE_LOOK)
    axes.set_ylabel("accuracy (%)")
    axes.grid(axis="y")
    add_legend(axes, [*entries, ("random answers", CHANCE_LOOK)], **_BESIDE)


def _grid(figure: Any, panels: int, columns: int, sharey: bool = False) -> list[Any]:
    cells = list(figure.subplots(math.ceil(panels / columns), columns, squeeze=False, sharey=sharey).flat)
    for unused in cells[panels:]:
        unused.set_axis_off()
    return cells[:panels]


def _heading(name: str) -> str:
    return wrapped(name, 32)


# Each plot by its file's name, with its title and caption.
PLOTS: dict[str, tuple[Callable[[Section, str], bytes | None], str, str]] = {
    "by-language": (accuracy_by_language, "Accuracy by language", "Means over seeds. Lines are 95% intervals."),
    "against-k": (
        accuracy_against_shots,
        "Few-shot accuracy",
        "Means over languages. Bars are deviations over seeds.",
    ),
    "loss": (loss_terms, "Training loss", "The first seed of each system."),
    "dev": (
        dev_curves,
        "Dev accuracy",
        "A line for each seed, of the systems that were scored on dev as they trained.",
    ),
    "confusion": (confusion, "Confusion", "The share of each true label's pairs, over all languages and seeds."),
}
