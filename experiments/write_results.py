"""Write the tables and the plot of docs/results.md from experiments/results. Run it after you add a result.

    python experiments/write_results.py

Each table stands between `<!-- NAME -->` and `<!-- end -->`. The text around them holds no figure of ours.
"""

import argparse
import itertools
import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.dissertation.tables import by_language, system_of
from experiments.reproduction.claims import read_claims
from experiments.reproduction.evidence import Evidence, read_evidence
from experiments.reproduction.learning_curve import learning_curve
from experiments.reproduction.tables import Footnotes, count_verdicts, majority_score, verdict_table
from experiments.reproduction.verdicts import NOT_RUN, average_of, judge, shortfalls
from pct_tf.analysis import PublishedRow, published_rows
from pct_tf.data.catalog import MUSE_LANGUAGES
from pct_tf.data.fetching import benchmark_languages
from pct_tf.data.scenarios import SCENARIOS
from pct_tf.report import counterparts
from pct_tf.report.comparisons import compare
from pct_tf.report.formats import markdown_table
from pct_tf.report.scoring import mean_of_known
from pct_tf.report.systems import System
from pct_tf.report.tables import TextTable, signed, signed_range, with_deviation
from pct_tf.report.terminal import percent, percent_range
from pct_tf.storage import write_bytes, write_text
from pct_tf.tasks.method import LEXICAL_METHODS
from pct_tf.tasks.settings import DEFAULT_MODEL

RESULTS = Path(__file__).resolve().parent / "results"
PAGE = RESULTS.parents[1] / "docs" / "results.md"
CURVE = PAGE.with_name("learning-curve.svg")

_TASKS = {
    "answer_sentence": "answer sentence",
    "duplicate_questions": "duplicate questions",
    "nli_native": "native NLI",
}
_TASKS |= {"sick": "SICK", "stance": "stance", "stsb": "STS-B", "xcopa": "XCOPA"}
_TASK_SYSTEMS = {"majority": "the majority label", "overlap": "word overlap", "cosine": "embedding cosine"}
_TASK_SYSTEMS |= {"nli": "nli", "cross-encoder": "CrossEncoder", "cloze": "fewshot"}
_TRAFFIC = (("answer_sentence", "duplicate_questions"), ("stance", "xcopa"), ("nli_native", "sick", "stsb"))
_DOCUMENT_SETS = {"wice": "WiCE", "summedits": "SummEdits", "memerag": "MEMERAG"}
_CHECKERS = {"overlap": "word overlap", "cut": "mDeBERTa, cut at 256 tokens", "imported": "mDeBERTa, searched"}
_CHECKERS |= {"trained": "searched, with a fitted read-out"}


def verdicts(evidence: Evidence) -> str:
    every = [judge(claim, evidence) for claim in read_claims()]
    table = verdict_table([each for each in every if each.verdict != NOT_RUN], with_rules=False)
    return f"{count_verdicts(every)}\n\n{markdown_table(table)}"


def against_fine_tuning(evidence: Evidence) -> str:
    """PCT beside FT by the same preset, on the same training and test pairs."""
    rows, footnotes = [], Footnotes()
    for claim in read_claims():
        ours = claim.experiments
        if [each.published.method for each in ours] != ["pct", "ft"] or ours[0].preset != ours[1].preset:
            continue
        if ours[0].model != DEFAULT_MODEL or (found := evidence.best(*ours)) is None:
            continue
        section, (pct, ft) = found
        name = f"{ours[0].published.title}, " + (f"K={pct.shots}" if pct.shots else f"{pct.train_rows:,} pairs")
        cells = [footnotes.marked(name, shortfalls(ours[0], pct)), f"{len(pct.results)}, {len(ft.results)}"]
        for experiment, system in zip(ours, (pct, ft), strict=True):
            interval = percent_range(system.overall_interval() or system.interval())
            cells += [f"{percent(system.accuracy())} ({interval})", f"{average_of(experiment.published):.1f}"]
        gap = compare(pct, ft)
        cells.append(f"{signed(gap.difference)} ({signed_range(gap.overall_interval or gap.interval)})")
        rows.append([*cells, majority_score(section)])
    header = ["experiment", "seeds", "PCT", "published", "FT", "published", "PCT minus FT", "majority label"]
    return markdown_table(TextTable("", header, rows, footnotes=footnotes.by_note()))


def systems(evidence: Evidence, is_shown: Callable[[System], bool]) -> str:
    """A block of rows for each test set. A system is compared with the PCT that a report would compare it with."""
    rows, minor, footnotes = list[list[str]](), set(), Footnotes()
    for section in evidence.sections:
        if not (shown := list(filter(is_shown, section.systems))):
            continue
        majority = majority_score(section)
        rows.append([f"{section.title.partition(' = ')[0]}: the majority label", "", majority, *[""] * 5])
        compared = {each.system: each for each in section.comparisons}
        for system in shown:
            changes = counterparts.unpublished_changes(system.results[0])
            changed = counterparts.describe_settings({key: system.run["changed"][key] for key in changes})
            plain = system.name.replace(f", {system.preset},", ",").replace(", xlm-roberta-base", "")
            name = footnotes.marked(plain, [f"Changed from {system.preset}: {changed}."] * bool(changes))
            figures = [with_deviation(system.accuracy(), system.deviation()), percent_range(system.interval())]
            gap = ""
            if (against := compared.get(system)) and against.overall_interval:
                gap = f"{signed(against.difference)} ({signed_range(against.overall_interval)}): {against.verdict}"
            minor.add(len(rows))
            seeds = ", ".join(map(percent, system.by_seed()))
            published = percent(system.published())
            rows.append([name, system.preset, *figures, seeds, percent(system.macro_f1()), published, gap])
    header = ["system", "preset", "accuracy", "95% interval", "each seed", "macro-F1", "published", "minus PCT"]
    columns = [column for column in range(len(header)) if any(row[column].strip("-") for row in rows)]
    header, *rows = ([row[column] for column in columns] for row in (header, *rows))
    return markdown_table(
        TextTable("", header, rows, 1 + ("preset" in header), [], frozenset(minor), footnotes=footnotes.by_note())
    )


def tasks() -> str:
    scores, rows = pd.read_csv(RESULTS / "tasks.csv").query("split == 'test'"), []
    for shots in sorted(set(scores["shots"])):
        for system, name in _TASK_SYSTEMS.items():
            own = scores[(scores["shots"] == shots) & (scores["system"] == system)]
            # Some systems have only the first draw, so ours is shown on that one too.
            for part in [own, own[own["draw"] == 1]][: 1 + (system == "nli" and own["draw"].nunique() > 1)]:
                if len(part):
                    means = part.groupby("task")["macro_f1"].mean()
                    figures = [*means[list(_TASKS)], means[list(_TASKS)].mean(), means.get("product_match")]
                    cells = ["" if each is None else f"{each:.1f}" for each in figures]
                    rows.append([name, str(shots), ", ".join(map(str, sorted(set(part["draw"])))), *cells])
    header = ["system", "pairs a label", "draws", *_TASKS.values(), "mean", "product matching"]
    return markdown_table(TextTable("", header, rows))


def traffic() -> str:
    scores, rows = pd.read_csv(RESULTS / "traffic.csv"), []
    ways = ["none", "true shares", "20 labels", "all labels"]
    for names in _TRAFFIC:
        for share, own in scores[scores["task"].isin(names)].groupby("share"):
            means = own.groupby("way")[["macro_f1", "brier"]].mean()
            brier = " to ".join(f"{each:.2f}" for each in means["brier"][ways[:2]])
            cells = [f"{each:.1f}" for each in means["macro_f1"][ways]]
            rows.append([", ".join(map(_TASKS.__getitem__, names)), f"{share:.0%}", *cells, brier])
    header = [
        "tasks",
        "share",
        "not calibrated",
        "the true shares",
        "20 labels a language",
        "all labels",
        "Brier score",
    ]
    wishes = scores.query("share == 0.1 and labels == 2 and way == 'true shares'")
    reached = ", ".join(
        f"{value:.2f} on {_TASKS[task]}" for task, value in wishes.groupby("task")["precision"].mean().items()
    )
    promised = int((wishes["promised"].astype(str) == "True").sum())
    notes = [
        "The Brier score is without calibration, and with the true shares.",
        f"At 10%, with the true shares, a wanted precision of 0.8 was promised in {promised} of {len(wishes)} splits. "
        f"It gave {reached}.",
    ]
    return markdown_table(TextTable("", header, rows, notes=notes))


def documents() -> str:
    scores = pd.read_csv(RESULTS / "documents.csv").set_index(["set", "system"])
    cells = scores.apply(lambda row: f"{row.score:.1f} ({row.low:.1f} to {row.high:.1f})", axis=1)
    rows = [["pairs", *(str(scores["pairs"][name, "cut"]) for name in _DOCUMENT_SETS)]]
    rows += [[checker, *(cells[name, system] for name in _DOCUMENT_SETS)] for system, checker in _CHECKERS.items()]
    note = f"On WiCE, the passages hold {scores['evidence_read']['wice', 'imported']:.0f}% of the marked evidence."
    others = dict.fromkeys(name for name, _ in scores.index if name not in _DOCUMENT_SETS)
    hidden = [[name, str(scores["pairs"][name, "bare"]), cells[name, "bare"], cells[name, "hidden"]] for name in others]
    tables = [
        TextTable("", ["", *_DOCUMENT_SETS.values()], rows, notes=[note]),
        TextTable("", ["entailed or not", "pairs", "the bare premise", "hidden among 40 others"], hidden),
    ]
    return "\n\n".join(map(markdown_table, tables))


def dissertation(evidence: Evidence) -> str:
    """Dalli's scenarios and his Table 4.2: our rows, the floors and his own, by language."""
    floors = json.loads((RESULTS / "pieces" / "pieces-vectors.json").read_bytes())["floors"]
    results = [each for each in evidence.results if each["run"]["method"] in LEXICAL_METHODS]

    def line(name: str, scores: Mapping[str, float]) -> list[str]:
        means = [mean_of_known([scores.get(code) for code in MUSE_LANGUAGES])]
        means.append(mean_of_known(list(scores.values())) if len(scores) == len(benchmark_languages("xnli")) else None)
        return [name, *map(percent, [*(scores.get(code) for code in ("en", *MUSE_LANGUAGES)), *means])]

    def his(row: PublishedRow, name: str) -> list[str]:
        return line(f"{name}, published", {code: score / 100 for code, score in row.accuracy.items()})

    header, rows, headings = ["", "en", *MUSE_LANGUAGES, "mean of fr to ru", "all 15"], list[list[str]](), set()
    published = [row for number in ("4.5", "4.7") for row in published_rows("dalli", number) if not row.label]
    published = [row for row in published if row.method in LEXICAL_METHODS]
    for scenario in SCENARIOS:
        headings.add(len(rows))
        rows.append([scenario, *[""] * (len(header) - 1)])
        rows += [line(name, scores) for name, scores in floors[scenario].items()]
        for row in (row for row in published if row.scenario == scenario):
            network = row.name.partition(",")[0]
            for system, tuned in itertools.product(sorted(set(map(system_of, results))), (False, True)):
                if (scores := by_language(row, results, system, tuned)) and (tuned or system == "our network"):
                    name = f"matching {network}" if system == "our network" else f"Dalli's {network}, {system}"
                    rows.append(line(f"{name.rstrip(', ')}, {'fine-tuned' if tuned else 'English only'}", scores))
            rows.append(his(row, f"Dalli's {network}"))
    retrieval = [
        each[:1] + each[2:-1]
        for row in published_rows("dalli", "4.2")
        for name in ["Procrustes" if row.method == "procrustes" else "RCSLS, constrained"]
        for each in (line(name, evidence.dallis_row(row)), his(row, name))
    ]
    tables = [
        TextTable("", header, rows, minor_rows=frozenset(range(len(rows))) - headings),
        TextTable("", ["P@10 from English", *header[2:-1]], retrieval),
    ]
    return "\n\n".join(map(markdown_table, tables))


def _kind(system: System) -> str:
    if system.has_head_start or system.run.get("export"):
        return "imported"
    if system.preset == counterparts.FEWSHOT_PRESET:
        return "own recipe"
    return "word vectors" if system.recipe == "word vectors" else "few-shot" if system.shots else "full-shot"


def regenerated(page: str, evidence: Evidence) -> str:
    others = {"verdicts": lambda: verdicts(evidence), "tasks": tasks, "traffic": traffic, "documents": documents}
    others |= {"dissertation": lambda: dissertation(evidence), "fine-tuning": lambda: against_fine_tuning(evidence)}

    def block(found: re.Match[str]) -> str:
        name = found[1]
        table = others[name]() if name in others else systems(evidence, lambda system: _kind(system) == name)
        return f"<!-- {name} -->\n{table}\n<!-- end -->"

    return re.sub(r"<!-- ([\w -]+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    stored = read_evidence(RESULTS)
    write_text(PAGE, regenerated(PAGE.read_text("utf-8"), stored))
    write_bytes(CURVE, learning_curve(stored))
