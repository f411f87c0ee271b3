"""What lets a LiteRT or Hugging Face export answer raw text without this package."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.deploy.dockerfiles import SERVER
from pct_tf.documents.search import CLAUSES_FILE
from pct_tf.pct.questions import TransformerSetup

_OWN_IMPORT = re.compile(r"^from (pct_tf[\w.]*) import (\([^)]*\)|.*)\n", re.MULTILINE)


def write_predict_code(setup: TransformerSetup, module: str, folder: Path, clauses: np.ndarray | None) -> None:
    """Write a module of this folder as predict.py, with our modules in place of their imports, and what it reads."""
    if clauses is not None:
        np.save(folder / CLAUSES_FILE, clauses)
    name, content = setup.pretrained.tokenizer.export_file
    (folder / name).write_bytes(content)
    (folder / "predict.py").write_text(_with_imports(f"{__package__}.{module}", set()), "utf-8")


def write_server(folder: Path) -> None:
    """Pack this package's code, which Python can run from the archive, so that the image needs no checkout."""
    package = Path(__file__).parents[1]
    with zipfile.ZipFile(folder / SERVER, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(package.rglob("*.py")):
            archive.write(path, path.relative_to(package.parent))


def _with_imports(module: str, done: set[str]) -> str:
    if module in done:
        return ""
    done.add(module)
    code = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8")
    return _OWN_IMPORT.sub(lambda found: _with_imports(found[1], done), code) + "\n\n"


def describe_preprocessor(setup: TransformerSetup, languages: list[str] | None) -> dict[str, Any]:
    """Give the run's `Preprocessor` as JSON values, with only the templates of its `template_languages`."""
    preprocessor = setup.preprocessor
    if languages is not None:
        templates = {code: preprocessor.templates[code] for code in languages}
        preprocessor = replace(preprocessor, templates=templates, source_language=languages[0])
    return dict(vars(preprocessor))
