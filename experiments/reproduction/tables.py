"""The verdicts, and the papers' tables with our rows under theirs."""

from collections import Counter
from collections.abc import Sequence

from experiments.reproduction.claims import Experiment, experiment_of
from experiments.reproduction.evidence import Evidence
from experiments.reproduction.verdicts import FAILS, HOLDS, NOT_RUN, NOT_SHOWN, RULES, Verdict, shortfalls
from pct_tf.analysis import PublishedRow, published_rows
from pct_tf.report.comparisons import compare
from pct_tf.report.scoring import mean_of_known
from pct_tf.report.sections import Section
from pct_tf.report.tables import TextTable, p_value
from pct_tf.report.terminal import percent


class Footnotes:
    """Numbers each note as it is first used, and keeps the cells that refer to it."""

    def __init__(self) -> None:
        self._cells: dict[str, list[str]] = {}

    def marked(self, text: str, notes: Sequence[str]) -> str:
        users = [self._cells.setdefault(note, []) for note in notes]
        numbers = sorted(list(self._cells).index(note) + 1 for note in notes)
        text += f" [{','.join(map(str, numbers))}]" if notes else ""
        for cells in users:
            cells.append(text)
        return text

    def by_note(self) -> dict[str, tuple[str, ...]]:
        return {f"[{number}] {note}": tuple(cells) for number, (note, cells) in enumerate(self._cells.items(), 1)}


def majority_score(section: Section) -> str:
    """The accuracy of always answering the commonest label, averaged over the languages."""
    return percent(mean_of_known(list(section.majority()[1].values())))


def count_verdicts(verdicts: Sequence[Verdict]) -> str:
    counts = Counter(each.verdict for each in verdicts)
    return (
        f"Of {len(verdicts)} claims, {counts[HOLDS]} hold, {counts[FAILS]} fail, {counts[NOT_SHOWN]} are not shown, "
        f"and {counts[NOT_RUN]} were not run."
    )


def verdict_table(verdicts: Sequence[Verdict], with_rules: bool = True) -> TextTable:
    footnotes, rows = Footnotes(), []
    for each in verdicts:
        form = {"reaches": "{:.1f}", "steady": "{:.2f}", "mixes": "{:.2f}"}.get(each.claim.rule, "{:+z.1f}").format
        ours, published = ("-" if figure is None else form(figure) for figure in (each.ours, each.published))
        interval = " to ".join(map(form, each.interval or ())) or "-"
        what = [each.claim.source, each.claim.says, footnotes.marked(each.verdict, each.notes)]
        rows.append([*what, ours, interval, published, ", ".join(map(str, each.seeds)) or "-"])
    notes = [
        "A figure is an accuracy in percent, a difference between two, or a deviation over seeds. An interval counts "
        "the choice of test pairs and, from two seeds on, the spread between seeds. Those of Dalli's comparisons "
        "are over the languages.",
        *(RULES[rule] for rule in dict.fromkeys(each.claim.rule for each in verdicts) if with_rules),
    ]
    header = ["source", "claim", "verdict", "ours", "95% interval", "published", "seeds"]
    return TextTable("Verdicts", header, rows, 3, notes, footnotes=footnotes.by_note())


def paper_table(paper: str, number: str, evidence: Evidence, base_model: str) -> TextTable:
    """Each published row, and under it ours. Tables 5 and 6 have a p-value, and 7 to 9 the deviation over seeds."""
    theirs, footnotes = published_rows(paper, number), Footnotes()
    languages, has_p = list(theirs[0].accuracy), any(row.p_value for row in theirs)
    has_average = len(languages) > 1
    rows: list[list[str]] = []
    major, majority = set(), []

    def add(name: str, figures: Sequence[float | None], average: float | None, p: str = "", digits: int = 1) -> None:
        cells = ["-" if each is None else f"{each:.{digits}f}" for each in [*figures, *[average] * has_average]]
        rows.append([name, *cells, *[p] * has_p])

    for row in theirs:
        major.add(len(rows))
        add(row.name, [row.accuracy.get(code) for code in languages], row.average, _published_p(row))
        if row.deviations:
            add("± over seeds", [row.deviations[code] for code in languages], row.deviation, digits=2)
        if (row.fine_tuned or row.table == "4.2") and (own_row := evidence.dallis_row(row)):
            add("ours", [100 * own_row[code] if code in own_row else None for code in languages], None)
            continue
        for name, experiment in _experiments(row, base_model).items():
            if (found := evidence.best(experiment)) is None:
                rows.append([f"{name}: not run", *[""] * (len(rows[0]) - 1)])
                continue
            section, (system,) = found
            seeds = f"{len(system.results)} seed{'s' * (len(system.results) > 1)}"
            scores = [100 * system.accuracy(code) for code in languages]
            label = footnotes.marked(f"{name}, {seeds}", shortfalls(experiment, system))
            add(label, scores, mean_of_known(scores), _our_p(experiment, theirs, evidence, base_model))
            if row.deviations and len(system.results) > 1:
                for seed in system.each_seed():
                    own = [100 * seed.accuracy(code) for code in languages]
                    add(f"ours, seed {seed.run.get('seed')}", own, mean_of_known(own))
                deviations = [100 * (system.deviation(code) or 0) for code in [*languages, None]]
                add("ours, ± over seeds", deviations[:-1], deviations[-1], digits=2)
            majority.append(majority_score(section))

    notes = ["Test accuracy in percent. Each published row is followed by ours, where this package can train it."]
    if majority:
        notes.append(f"Always answering the commonest label scores {' or '.join(sorted(set(majority)))} on our pairs.")
    if has_p:
        notes.append("p is the paper's t-test over languages. It ignores the spread between seeds, unlike a verdict.")
    header = ["", *languages, *["average"] * has_average, *["p"] * has_p]
    minor = frozenset(range(len(rows))) - major
    return TextTable(
        f"{theirs[0].source}: {theirs[0].title}", header, rows, 1, notes, minor, footnotes=footnotes.by_note()
    )


def _experiments(row: PublishedRow, base_model: str) -> dict[str, Experiment]:
    if row.method is None:
        return {}
    if row.shots and row.method != "pct":
        recipes = {"ours, by its published recipe": True, "ours, by PCT's recipe": False}
        return {name: experiment_of(row, base_model, is_published) for name, is_published in recipes.items()}
    return {"ours": experiment_of(row, base_model)}


def _published_p(row: PublishedRow) -> str:
    return p_value(row.p_value) if row.p_value else ""


def _our_p(experiment: Experiment, table: Sequence[PublishedRow], evidence: Evidence, base_model: str) -> str:
    """The table's first row of the same model is the one that the others are tested against."""
    if not experiment.published.p_value:
        return ""
    plain = next(row for row in table if row.model == experiment.published.model)
    found = evidence.best(experiment, experiment_of(plain, base_model))
    return p_value(compare(*found[1]).t_test_p if found else None)
