"""The stored results under a folder, and which of them are of a given experiment."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from experiments.dissertation.tables import by_language
from experiments.reproduction.claims import Experiment
from pct_tf.analysis import PublishedRow
from pct_tf.errors import InputError
from pct_tf.progress import muted_notices
from pct_tf.report import counterparts
from pct_tf.report.result_types import Result
from pct_tf.report.results import result_files
from pct_tf.report.sections import Section, build_report
from pct_tf.report.systems import System
from pct_tf.runs.basis import read_current_results
from pct_tf.storage import read_versioned_json

FIGURE, FIGURE_RECORD, FIGURE_VERSION = "figure3.png", "figure3.json", 1


@dataclass(frozen=True)
class Evidence:
    results: Sequence[Result]
    sections: Sequence[Section]
    # Each record of Figure 3, by its picture's path: the summaries of its `runs`, DP first, and its `panels`.
    figures: dict[Path, dict[str, Any]]
    # The records of run_lexical.py's alignments, by aligner and then by language.
    alignments: dict[str, Any] = field(default_factory=dict)

    def best(self, *experiments: Experiment) -> tuple[Section, list[System]] | None:
        """Find a system for each experiment, all scored on the same pairs and trained on the same share of the data.

        The most training pairs come first, then the most seeds, then the most test pairs. The scores play no part.
        """
        found = []
        for section in self.sections:
            for first in (system for system in section.systems if is_of(experiments[0], system.results[0])):
                alike = [system for system in section.systems if _share(system) == _share(first)]
                rivals = [[each for each in alike if is_of(other, each.results[0])] for other in experiments[1:]]
                if all(rivals):
                    found.append((section, [first, *(max(each, key=_seed_count) for each in rivals)]))

        def strength(candidate: tuple[Section, list[System]]) -> tuple[int, ...]:
            first, seeds = candidate[1][0], list(map(_seed_count, candidate[1]))
            return first.train_rows or 0, min(seeds), sum(seeds), first.results[0]["languages"][first.groups[0]]["n"]

        return max(found, key=strength, default=None)

    def dallis_results(self) -> list[Result]:
        """Those of Dalli's own networks."""
        return [each for each in self.results if str(each["run"].get("preset")).startswith("dalli-")]

    def dallis_row(self, row: PublishedRow, system: str = "") -> dict[str, float]:
        """Give our figure for each language of a row of Table 4.2, or of a table of fine-tuned models."""
        if row.table != "4.2":
            return by_language(row, self.dallis_results(), system)
        records = self.alignments.get(str(row.method), {})
        return {code: record["retrieval"]["nearest_neighbour"]["P@10"] for code, record in records.items()}


def read_evidence(folder: Path) -> Evidence:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that holds runs or result files.")
    with muted_notices():
        files = result_files(folder)
    results = read_current_results(files)
    records = sorted(folder.glob(f"**/{FIGURE_RECORD}"))
    figures = {path.with_name(FIGURE): read_versioned_json(path, FIGURE_VERSION, "Delete it.") for path in records}
    of_vectors = [json.loads(path.read_bytes()) for path in sorted(folder.glob("**/vectors.json"))]
    # A record from before RCSLS was constrained also measured retrieval in the other direction.
    alignments: dict[str, Any] = next(
        (each["alignments"] for each in of_vectors if each.get("recipe", {}).get("constrained")), {}
    )
    return Evidence(results, build_report(results).sections if results else (), figures, alignments)


def is_of(experiment: Experiment, result: Result) -> bool:
    """Whether a result is the experiment as it was published, but for its precision and its share of the data."""
    run, test = result["run"], result["test"]
    theirs = replace(experiment.published, model=experiment.model and PurePath(experiment.model).name)
    is_altered = any(
        (
            run.get("prompt_edits"),
            run.get("continued_from"),
            run.get("export"),
            test.get("calibrated"),
            test.get("threshold"),
            test.get("merged_labels"),
            test.get("answers") == "vocabulary",
            counterparts.unpublished_changes(result),
        )
    )
    return (
        not is_altered
        and run.get("preset") == experiment.preset
        and counterparts.same_experiment(theirs, result)
        and theirs.accuracy.keys() <= result["languages"].keys()
    )


def _share(system: System) -> int | None:
    return system.train_rows if counterparts.partly_trained(system.results[0]) else None


def _seed_count(system: System) -> int:
    return len(system.results)
