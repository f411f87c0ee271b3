"""A report as a folder of files."""

from pathlib import Path

from pct_tf.errors import InputError, option
from pct_tf.report import formats
from pct_tf.report.latex import format_latex
from pct_tf.report.page import format_html
from pct_tf.report.sections import Report
from pct_tf.storage import write_text

# Each file, its writer, and the text in its first line that shows it to be an earlier report's.
_FILES = {
    "report.html": (format_html, formats.SIGNATURE),
    "report.md": (formats.format_markdown, formats.SIGNATURE),
    "report.tex": (format_latex, formats.SIGNATURE),
    "scores.csv": (formats.format_scores_csv, formats.SCORE_COLUMNS),
    "comparisons.csv": (formats.format_comparisons_csv, formats.COMPARISON_COLUMNS),
}


def write_report(report: Report, out_dir: str | Path) -> list[Path]:
    """Write the page, Markdown, LaTeX and CSV, and return their paths. Only an earlier report's files are replaced."""
    folder = Path(out_dir)
    another = f"another {option('out_dir', flag='--out')}"
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a report needs a folder. Choose {another}.")
    for name, (_, signature) in _FILES.items():
        if (folder / name).exists() and not _starts_with(folder / name, signature):
            raise InputError(f"{folder / name} exists, and no report wrote it. Move it, or choose {another}.")
    texts = {folder / name: write(report) for name, (write, _) in _FILES.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        write_text(path, text + "\n")
    return list(texts)


def _starts_with(path: Path, signature: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return signature.encode() in file.readline(1000)
