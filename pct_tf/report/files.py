"""A report as a folder of files."""

import itertools
import re
from pathlib import Path

from pct_tf.errors import InputError, option
from pct_tf.report import formats
from pct_tf.report.drawing import MAKER
from pct_tf.report.latex import format_latex
from pct_tf.report.page import format_html
from pct_tf.report.plots import PLOTS
from pct_tf.report.sections import Report
from pct_tf.storage import write_bytes

# Each file, its writer, and the text in its first line that shows it to be an earlier report's.
_FILES = {
    "report.html": (format_html, formats.SIGNATURE),
    "report.md": (formats.format_markdown, formats.SIGNATURE),
    "report.tex": (format_latex, formats.SIGNATURE),
    "scores.csv": (formats.format_scores_csv, formats.SCORE_COLUMNS),
    "comparisons.csv": (formats.format_comparisons_csv, formats.COMPARISON_COLUMNS),
}


def write_report(report: Report, out_dir: str | Path) -> list[Path]:
    """Write the page, Markdown, LaTeX, CSV and figures, and return their paths. Only a report's files are replaced."""
    folder = Path(out_dir)
    figures, another = folder / "figures", f"another {option('out_dir', flag='--out')}"
    for path in (folder, figures):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and a report needs a folder. Choose {another}.")
    contents = {folder / name: f"{write(report)}\n".encode() for name, (write, _) in _FILES.items()}
    for number, section in enumerate(report.sections, 1):
        prefix = f"set{number}-" if len(report.sections) > 1 else ""
        for (name, (draw, *_)), file_format in itertools.product(PLOTS.items(), ("pdf", "png")):
            if content := draw(section, file_format):
                contents[figures / f"{prefix}{name}.{file_format}"] = content
    for path in contents:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"{path} exists, and no report wrote it. Move it, or choose {another}.")
    figures.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_bytes(path, content)
    # An earlier report's figure would pass for one of this report.
    for path in set(figures.iterdir()) - contents.keys():
        if re.fullmatch(rf"(set\d+-)?({'|'.join(PLOTS)})\.(pdf|png)", path.name) and _is_replaceable(path):
            path.unlink()
    return list(contents)


def _is_replaceable(path: Path) -> bool:
    """Whether a report wrote the file, or it is empty, as a disconnect can leave it on Google Drive."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        marked, mark = (file.readline(1000), _FILES[path.name][1]) if path.name in _FILES else (file.read(), MAKER)
    return not marked or mark.encode() in marked
