"""A report as one HTML page that loads nothing else."""

import base64
from html import escape
from importlib import resources

from pct_tf.report.formats import SIGNATURE, styled_rows
from pct_tf.report.plots import PLOTS
from pct_tf.report.sections import Report, Section
from pct_tf.report.tables import TextTable, section_tables


def format_html(report: Report) -> str:
    parts = [f'<p class="warning">{escape(note)}</p>' for note in report.notes]
    if len(report.sections) > 1:
        links = (f'<li><a href="#set-{n}">{escape(each.title)}</a></li>' for n, each in enumerate(report.sections, 1))
        parts.append(f"<nav><ul>{''.join(links)}</ul></nav>")
    for number, section in enumerate(report.sections, 1):
        tables = [html_table(table, place == 0) for place, table in enumerate(section_tables(section))]
        parts += [f'<h2 id="set-{number}">{escape(section.title)}</h2>', *tables, *_figures(section)]
    return html_page("pct report", parts)


def html_page(title: str, parts: list[str]) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = [
        f"<!DOCTYPE html><!-- {SIGNATURE} -->",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>\n{style}</style></head>',
        f"<body><h1>{title}</h1>",
    ]
    return "\n".join([*head, *parts, "</body></html>"])


def html_table(table: TextTable, with_footnotes: bool = True) -> str:
    def cell(text: str, column: int, heading: bool) -> str:
        tag, scope = ("th", ' scope="col"') if heading else ("th", ' scope="row"') if column == 0 else ("td", "")
        kind = ' class="text"' if column < table.text_columns else ""
        return f"<{tag}{scope}{kind}>{text}</{tag}>"

    def row(cells: list[str], heading: bool = False, minor: bool = False) -> str:
        opening = '<tr class="minor">' if minor else "<tr>"
        return opening + "".join(cell(text, column, heading) for column, text in enumerate(cells)) + "</tr>"

    rows = styled_rows(table, escape, "", "<strong>%s</strong>")
    notes = [*table.notes, *table.bold_key, *(table.footnotes if with_footnotes else ())]
    return "\n".join(
        [
            f'<h3>{escape(table.title)}</h3><div class="scroll"><table>',
            f"<thead>{row(list(map(escape, table.header)), heading=True)}</thead><tbody>",
            *(row(cells, minor=place in table.minor_rows) for place, cells in enumerate(rows)),
            "</tbody></table></div>",
            *(f'<p class="note">{escape(note)}</p>' for note in notes),
        ]
    )


def _figures(section: Section) -> list[str]:
    figures = []
    for draw, title, caption in PLOTS.values():
        if svg := draw(section, "svg"):
            # As images, the plots keep their element ids and styles to themselves.
            source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
            figures.append(
                f'<h3>Plot: {title[0].lower()}{title[1:]}</h3><figure><div class="scroll">'
                f'<img alt="{title}" src="{source}"></div><figcaption>{caption}</figcaption></figure>'
            )
    return figures
