"""The page of a reproduction, as HTML, Markdown and LaTeX."""

import base64
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from experiments.reproduction.evidence import Evidence
from experiments.reproduction.tables import count_verdicts, paper_table, verdict_table
from experiments.reproduction.verdicts import NOT_RUN, Verdict
from pct_tf.errors import InputError
from pct_tf.report.formats import SIGNATURE, escape_markdown, markdown_table
from pct_tf.report.latex import PREAMBLE, latex_floats
from pct_tf.report.page import html_page, html_table
from pct_tf.report.tables import TextTable
from pct_tf.storage import write_text

TITLE = "The papers' claims, reproduced or not"
_FIGURE = "Qi et al., Figure 3: t-SNE of the states at the mask, DP above PCT"


def page_files(out: Path) -> list[Path]:
    """Name the three files, and refuse to replace one of the user's."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Choose a folder for --out.")
    paths = [out / f"reproduction.{ending}" for ending in ("html", "md", "tex")]
    for path in filter(Path.exists, paths):
        if not path.is_file() or (path.stat().st_size and SIGNATURE.encode() not in path.read_bytes()[:200]):
            raise InputError(f"{path} exists, and this script did not write it. Move it, or choose another --out.")
    return paths


def write_page(verdicts: Sequence[Verdict], evidence: Evidence, base_model: str, out: Path) -> list[Path]:
    places = dict.fromkeys((each.claim.paper, *each.claim.place.split()) for each in verdicts)
    tables = [paper_table(paper, number, evidence, base_model) for paper, kind, number in places if kind == "Table"]
    if judged := [each for each in verdicts if each.verdict != NOT_RUN]:
        tables.insert(0, verdict_table(judged))
    if rows := [[each.claim.source, each.claim.says] for each in verdicts if each.verdict == NOT_RUN]:
        tables.append(TextTable("Claims that were not run", ["source", "claim"], rows, 2))
    pictures = [path for path in evidence.figures if path.is_file()]
    summary, paths = count_verdicts(verdicts), page_files(out)

    html = [f"<p>{summary}</p>", *map(html_table, tables)]
    markdown = [f"<!-- {SIGNATURE} -->", f"# {TITLE}", summary]
    markdown += [f"## {escape_markdown(table.title)}\n\n{markdown_table(table)}" for table in tables]
    labels: Counter[str] = Counter()
    latex = [PREAMBLE]
    for table in tables:
        # LaTeX holds only so many floats that are still waiting for their place.
        latex += [*latex_floats(table, "", labels), r"\clearpage"]
    for picture in pictures:
        link, content = Path(os.path.relpath(picture, out)).as_posix(), base64.b64encode(picture.read_bytes()).decode()
        html.append(f'<h3>{_FIGURE}</h3><img alt="{_FIGURE}" src="data:image/png;base64,{content}">')
        markdown.append(f"## {_FIGURE}\n\n![{_FIGURE}](<{link}>)")
        latex.append(
            rf"\begin{{figure*}}\includegraphics[width=\linewidth]{{{link}}}\caption{{{_FIGURE}.}}\end{{figure*}}"
        )
    out.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, (html_page(TITLE, html), "\n\n".join(markdown), "\n".join(latex)), strict=True):
        write_text(path, f"{text}\n")
    return paths
