"""What lets a LiteRT or Hugging Face export answer raw text without this package."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pct_tf.answering import steps
from pct_tf.cloze.setup import ClozeSetup


def write_predict_code(setup: ClozeSetup, module: str, folder: Path) -> None:
    """Write the tokenizer, and a module of this folder as predict.py, with the code of the steps for their import."""
    name, content = setup.pretrained.tokenizer.export_file
    (folder / name).write_bytes(content)
    code = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    shared = Path(steps.__file__).read_text("utf-8").partition("\n")[2].strip()
    code = re.sub(rf"^from {steps.__name__} import .*", lambda _: shared + "\n", code, flags=re.MULTILINE)
    (folder / "predict.py").write_text(code, "utf-8")


def describe_asking(setup: ClozeSetup) -> dict[str, Any]:
    """Give the run's `Asking` as JSON values, with only the templates that it predicts in."""
    asking, source = setup.asking, setup.task.source_language
    if setup.settings.templates == "source":
        asking = replace(asking, templates={source: asking.templates[source]})
    return dict(vars(asking))
