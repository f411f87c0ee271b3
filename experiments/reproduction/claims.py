"""claims.toml as values, and the runs behind each published row."""

import itertools
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.runner import runs
from pct_tf.analysis import PAPERS, PublishedRow, published_rows
from pct_tf.errors import unknown
from pct_tf.tasks.settings import DEFAULT_MODEL

_ON_HUB = {
    "xlm-roberta-base": DEFAULT_MODEL,
    "xlm-roberta-large": "FacebookAI/xlm-roberta-large",
    "infoxlm-large": "microsoft/infoxlm-large",
}


@dataclass(frozen=True)
class Experiment:
    """A published row, with the preset and the model that we train it with."""

    published: PublishedRow
    preset: str
    model: str | None

    @property
    def row(self) -> runs.Row | None:
        """None for the word-vector models, which run_lexical.py trains."""
        theirs = self.published
        method, variant = theirs.method or "", theirs.variant
        if theirs.paper != "qi":
            return None
        if theirs.shots:
            return runs.fewshot(method, theirs.shots, preset=self.preset)
        if variant == "translate-train-all":
            return runs.translate_train(method)
        row = runs.fullshot(theirs.dataset, method)
        row = replace(row, training={**row.training, "preset": self.preset})
        if variant in runs.TEST_VARIANTS:
            return replace(row, evaluations=[runs.TEST_VARIANTS[variant]])
        return runs.variant_of(row, variant) if variant else row


@dataclass(frozen=True)
class Claim:
    paper: str
    # Such as "Table 3" or "Figure 3".
    place: str
    says: str
    rule: str
    # The one that the claim is about, and any that it is compared with.
    experiments: tuple[Experiment, ...]
    # For Dalli's section 4.1, the table of vectors that the second experiment has.
    variant: str = ""

    @property
    def source(self) -> str:
        return f"{PAPERS[self.paper]}, {self.place}"

    @property
    def id(self) -> str:
        return "-".join(re.findall("[a-z0-9]+", f"{self.paper} {self.place} {self.says}".lower().replace("'", "")))


def experiment_of(published: PublishedRow, base_model: str, published_recipe: bool = False) -> Experiment:
    """`base_model` takes the place of XLM-R base."""
    if published.shots:
        preset = published.presets[0] if published_recipe and published.method != "pct" else runs.FEWSHOT_RECIPE
    else:
        preset = "paper-large" if "paper-large" in published.presets else next(iter(published.presets), "")
    model = _ON_HUB.get(published.model or "")
    return Experiment(published, preset, base_model if model == DEFAULT_MODEL else model)


def read_claims(base_model: str = DEFAULT_MODEL) -> list[Claim]:
    claims = []
    for paper, entries in tomllib.loads(Path(__file__).with_name("claims.toml").read_text("utf-8")).items():
        for entry in entries:
            each = entry.get("each", {})
            for values in itertools.product(*each.values()):
                words = dict(zip(each, values, strict=True))
                rows = [_published(paper, entry["table"], name.format(**words)) for name in entry["rows"]]
                experiments = [experiment_of(row, base_model, entry.get("published_recipes", False)) for row in rows]
                place = f"Figure {entry['figure']}" if "figure" in entry else f"Table {entry['table']}"
                says, variant = entry["says"].format(**words), words.get("variant", "") if paper == "dalli" else ""
                claims.append(Claim(paper, place, says, entry["rule"], tuple(experiments), variant))
    return claims


def chosen_claims(claims: list[Claim], places: str | None) -> list[Claim]:
    """`places` is as --tables has it: `1,3,figure3`."""
    by_key: dict[str, list[Claim]] = {}
    for claim in claims:
        by_key.setdefault(claim.place.removeprefix("Table ").lower().replace(" ", ""), []).append(claim)
    keys = [key.strip().lower() for key in places.split(",")] if places is not None else list(by_key)
    for key in keys:
        if key not in by_key:
            raise unknown("table", key, by_key)
    return [claim for key, own in by_key.items() if key in keys for claim in own]


def _published(paper: str, table: str, name: str) -> PublishedRow:
    other, _, name = name.rpartition(": ")
    (row,) = (row for row in published_rows(paper, other or table) if row.name == name)
    return row
