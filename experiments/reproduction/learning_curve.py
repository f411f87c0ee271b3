"""The plot of XNLI accuracy against training pairs: PCT and FT on XLM-R base, ours beside the paper's."""

from typing import Any

import numpy as np

from experiments.reproduction.claims import Experiment, experiment_of
from experiments.reproduction.evidence import Evidence, is_of
from experiments.reproduction.verdicts import average_of
from pct_tf.analysis import PublishedRow, published_rows
from pct_tf.data.catalog import OFFICIAL_ROWS
from pct_tf.report.drawing import CHANCE_LOOK, COLOURS, MARKERS, add_legend, new_figure, published_look, render
from pct_tf.report.systems import System
from pct_tf.tasks.settings import DEFAULT_MODEL

_COLOURS = {"pct": COLOURS[0], "ft": COLOURS[1]}
_LABELS = 3


def learning_curve(evidence: Evidence) -> bytes:
    """Draw it as SVG. A colour is a method and a marker a recipe, and a line joins only the points of one recipe."""
    ours: dict[tuple[str, str], list[System]] = {}
    theirs: dict[tuple[str, str], list[PublishedRow]] = {}
    for method in _COLOURS:
        for row in published_rows("qi", 3) + published_rows("qi", 1):
            if (row.method, row.model, row.variant) == (method, "xlm-roberta-base", None):
                theirs.setdefault((method, row.presets[0]), []).append(row)
                experiment = experiment_of(row, DEFAULT_MODEL)
                for system in by_training_pairs(experiment, evidence):
                    ours.setdefault((method, experiment.preset), []).append(system)
    recipes = list(dict.fromkeys(preset for _, preset in [*ours, *theirs]))

    def look(method: str, preset: str) -> dict[str, Any]:
        return {"color": _COLOURS[method], "marker": MARKERS[recipes.index(preset)]}

    with new_figure(10, 5) as figure:
        axes, entries = figure.subplots(), []
        for (method, preset), systems in ours.items():
            scores = 100 * np.array([each.accuracy() for each in systems])
            intervals = 100 * np.array([each.overall_interval() or each.interval() for each in systems])
            pairs = [each.train_rows for each in systems]
            axes.errorbar(pairs, scores, np.abs(intervals.T - scores), **look(method, preset), elinewidth=1, zorder=3)
            entries.append((f"{method.upper()}, ours, by {preset}", look(method, preset)))
        for (method, preset), rows in theirs.items():
            hollow = {**published_look("--"), **look(method, preset), "linewidth": 1}
            axes.plot(list(map(_pairs, rows)), list(map(average_of, rows)), **hollow)
            entries.append((f"{method.upper()}, published, by {preset}", hollow))
        axes.axhline(100 / _LABELS, **CHANCE_LOOK)
        sizes = {_pairs(row) for rows in theirs.values() for row in rows}
        sizes |= {each.train_rows or 0 for systems in ours.values() for each in systems}
        axes.set(xscale="log", xlabel="English training pairs", ylabel="XNLI accuracy over 15 languages (%)")
        axes.set_xticks(sorted(sizes), [f"{size:,}" for size in sorted(sizes)])
        axes.minorticks_off()
        axes.grid()
        add_legend(axes, [*entries, ("random answers", CHANCE_LOOK)], loc="lower right", bbox_to_anchor=(1, 0.06))
        return render(figure, "svg")


def by_training_pairs(experiment: Experiment, evidence: Evidence) -> list[System]:
    """Choose a system for each size of training set: that with the most test pairs, then the most seeds."""
    found = [each for section in evidence.sections for each in section.systems if is_of(experiment, each.results[0])]
    found.sort(key=lambda each: (each.train_rows, each.results[0]["languages"]["en"]["n"], len(each.results)))
    return list({each.train_rows: each for each in found}.values())


def _pairs(row: PublishedRow) -> int:
    return _LABELS * row.shots if row.shots else OFFICIAL_ROWS["xnli"]["train"]
