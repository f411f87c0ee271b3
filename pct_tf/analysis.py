"""The papers' figures, from published.toml."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from pct_tf.errors import unknown

PAPERS = {"qi": "Qi et al.", "dalli": "Dalli"}


@dataclass(frozen=True)
class PublishedRow:
    """A row of a paper's table. Figures are in percent, as printed; `accuracy` and `deviations` are by language."""

    paper: str
    table: str
    title: str
    name: str
    dataset: str
    accuracy: Mapping[str, float]
    average: float | None = None
    deviation: float | None = None
    deviations: Mapping[str, float] | None = None
    p_value: float | None = None
    # The experiment, in this package's terms.
    method: str | None = None
    model: str | None = None
    shots: int | None = None
    variant: str | None = None
    scenario: str = "transfer"
    fine_tuned: bool = False
    presets: tuple[str, ...] = ()
    # Set where the row gives the accuracy on one label's pairs only.
    label: str | None = None
    note: str | None = None
    mean_differs: bool = False

    @property
    def source(self) -> str:
        return f"{PAPERS[self.paper]}, Table {self.table}"


def published_rows(paper: str, table: str | float | None = None) -> list[PublishedRow]:
    """The rows of one table, such as ("qi", 3) or ("dalli", "4.5"), or of all the paper's tables."""
    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    tables = _content()[paper]
    if table is not None and str(table) not in tables:
        raise unknown(f"table of {PAPERS[paper]}:", table, tables)
    numbers = tables if table is None else [str(table)]
    return [_row(paper, number, {**tables[number], **row}) for number in numbers for row in tables[number]["rows"]]


@cache
def _content() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("published.toml").read_text(encoding="utf-8"))


def _row(paper: str, table: str, fields: dict[str, Any]) -> PublishedRow:
    del fields["rows"]
    languages = fields.pop("languages")
    for key in fields.keys() & {"accuracy", "deviations"}:
        fields[key] = dict(zip(languages, fields[key], strict=True))
    fields["presets"] = tuple(fields.get("presets", ()))
    return PublishedRow(paper, table, **fields)
