"""Every command and program in the docs runs, in its page's order, on tiny models. So do those of the last release."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.docs import inputs
from tests.processes import CHECKOUT
from tests.release.programs import check_request, programs

pytestmark = pytest.mark.slow

PAGES = ["README.md", "data/README.md", *sorted(f"docs/{path.name}" for path in CHECKOUT.glob("docs/*.md"))]
_TRAIN = "pct train --task xnli --data-dir data --epochs 1"
# What a page takes for granted.
GIVEN = {
    "docs/data.md": [f"{_TRAIN} --out RUN"],
    "docs/serving.md": [f"{_TRAIN} --out RUN"],
    "docs/results.md": [
        f"{_TRAIN} --out {name}" for name in ("PCT_RUN", "NO_KL_RUN --consistency-weight 0", "DP_RUN --method dp")
    ],
    "docs/reproducing.md": ["pct report experiments/results/fewshot --out DIR"],
    "docs/reports.md": [
        line
        for name, method in (("pct", "pct"), ("ft", "ft"), ("js", "dp"))
        for line in (
            f"{_TRAIN} --method {method} --out runs/{name}",
            f"pct evaluate runs/{name} --data-dir data --sample 6",
        )
    ],
}
# Flags that end a script's hours of work in seconds. The last of a flag counts.
_SHORT = "--seeds 1 --epochs 1 --sample 3"
SHORTER = {
    "reproduce.py --dry-run": "",
    "reproduce.py --judge": "",
    "reproduce.py": "--seeds 1 --sample 3 --tables figure3",
    "run_tasks.py": "--draws 1",
    "run_documents.py": "--hidden-pairs 3",
    "run_lexical.py": f"{_SHORT} --languages fr --tuning-epochs 1 --dimension 8 --hidden-size 8 --method attention "
    "--scenarios transfer --english-tests none",
    "run_": _SHORT,
}
# These download, or time the real models beside PyTorch, so only their flags are checked. Other tests run their code.
ONLY_PARSED = ("pct data fetch", "python experiments/benchmark.py", "python experiments/check_update.py")
# These install or build. tests/test_installation.py runs the first two.
NOT_RUN = re.compile(r"make |pip install |python -m venv |cd export/1 && docker ")
# The scripts train in the test's process, which spares each run an import of TensorFlow.
IN_ONE_PROCESS = """
from experiments.runner import process
process.in_new_process = lambda name, function: function()
"""


@pytest.fixture(scope="module")
def written(present, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for write in (inputs.write_models, inputs.write_data, inputs.write_files):
        write(folder)
    present.python(folder, IN_ONE_PROCESS)
    return folder


class Reader:
    """Does what a page says, in a folder of its own."""

    def __init__(self, version, folder, peer_python):
        self.version, self.folder, self.peer_python, self.serve = version, folder, peer_python, None

    def toml(self, text):
        (self.folder / "reviews.toml").write_text(text, "utf-8")
        self.command("pct task check reviews.toml --prompt default")

    def csv(self, text):
        (self.folder / "shown.csv").write_text(text, "utf-8")
        self.command("pct data check shown.csv --task xnli")

    def curl(self, text):
        check_request(self.version, self.folder, self.serve, text)

    def python(self, text):
        if "pct_tf.Method(" in text:
            (self.folder / ("js.py" if '"js"' in text else "ideas.py")).write_text(text, "utf-8")
        if "from transformers import pipeline" in text:
            subprocess.run([self.peer_python(), "-c", text], cwd=self.folder, check=True)
            return
        paths = [str(path.parent) for path in self.folder.glob("*/*/predict.py")] + [str(self.folder)]
        self.version.python(self.folder, f"import sys\nsys.path += {paths}\n{text}")

    def command(self, line):
        words = shlex.split(line, comments=True)
        if line.startswith("pct serve"):
            self.serve = line
            with self.version.serving(self.folder, line):
                pass
        elif line.startswith(ONLY_PARSED) or "cross-encoder" in line or "cosine" in line:
            assert self.version.python(self.folder, "answer = accepts(words)", words=words), line
        elif line.startswith("python experiments/"):
            flags = next(flags for start, flags in SHORTER.items() if line.startswith(f"python experiments/{start}"))
            self.version.run(self.folder, f"{shlex.join(words)} {flags} --out scripts/{abs(hash(line))}")
        elif line.startswith("python"):
            subprocess.run([sys.executable, *words[1:]], cwd=self.folder, check=True)
        else:
            self.version.run(self.folder, line)


def follow(page, text, present, written, tmp_path, request):
    reader = Reader(
        present, shutil.copytree(written, tmp_path / "work"), lambda: request.getfixturevalue("peer_python")
    )
    for kind, program in [*(("command", line) for line in GIVEN.get(page, ())), *programs(text)]:
        getattr(reader, kind)(program)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_programs_run(page, present, written, tmp_path, request):
    text = (CHECKOUT / page).read_text("utf-8")
    commands = re.findall(r"(?m)^    ((?:pct|python|curl|make|pip|cd|docker|\$[A-Z]+) .*)", text)
    found = [kind for kind, _ in programs(text) if kind in ("command", "curl")]
    assert len(found) >= len([line for line in commands if not NOT_RUN.match(line)])
    follow(page, text, present, written, tmp_path, request)


@pytest.mark.parametrize("page", PAGES)
def test_the_last_releases_programs_that_todays_page_lacks_run(
    page, third_release, present, written, tmp_path, request
):
    old, new = (
        path.read_text("utf-8") if (path := root / page).exists() else "" for root in (third_release.checkout, CHECKOUT)
    )
    if set(programs(old)) <= set(programs(new)):
        pytest.skip("today's page has them all")
    if page == "docs/serving.md":  # as that page meant it, export/1 is a LiteRT export in its section on LiteRT
        old = re.sub(r'(python |Model\(")export/1', r"\1export/2", old)
    follow(page, old, present, written, tmp_path, request)
