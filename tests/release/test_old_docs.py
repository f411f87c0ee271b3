"""The programs of the release's README and docs run as they are written there, on the tiny model and data."""

import json
import shlex
import shutil

import pytest

from tests.release.programs import check_request, programs
from tests.release.stored import RUNS

pytestmark = pytest.mark.slow

# For each page: how many programs it has, and the old runs that it takes for granted.
PAGES = {
    "README.md": (5, {}),
    "docs/data.md": (4, {}),
    "docs/own-task.md": (12, {}),
    "docs/reference.md": (2, {}),
    "docs/reports.md": (4, {"runs/pct": "run_fewshot", "runs/ft": "ft"}),
    "docs/results.md": (11, {"RUN": "pct", "DP_RUN": "mp", "PCT_RUN": "pct"}),
    "docs/serving.md": (5, {"RUN": "fewshot"}),
    "docs/word-vectors.md": (12, {}),
    "docs/performance.md": (1, {}),
}
# These need the network, or PyTorch and the real model, so they are only parsed.
NOT_RUN = ("pct data fetch", "python experiments/benchmark.py")


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_programs_run(page, stored, release, present, folder):
    count, runs = PAGES[page]
    steps = [each for each in programs((release.checkout / page).read_text("utf-8")) if each[0] != "csv"]
    assert len(steps) == count
    shutil.copytree(release.checkout / "experiments/results", folder / "experiments/results")
    for path, name in runs.items():
        if path.startswith("runs/"):
            stored.make(name)
            stored.printed(f"pct evaluate {RUNS[name].folder} --data-dir data --sample 6")
        shutil.copytree(stored.make(name), folder / path)

    serve = None
    for kind, text in steps:
        if kind == "python":
            present.python(folder, text)
        elif kind == "toml":
            (folder / "reviews.toml").write_text(text, "utf-8")
        elif kind == "curl":
            check_request(present, folder, serve, text)
        elif text.startswith("pct serve"):
            serve = text
        elif text.startswith(NOT_RUN):
            assert present.python(folder, "answer = accepts(words)", words=shlex.split(text)), text
        elif text.startswith("python"):
            # Each of these is hours of runs. The scripts train for real in test_stored_runs.py.
            assert "-seed" in present.run(folder, f"{text} --dry-run")
        else:
            present.run(folder, text)


def test_the_task_file_that_extends_xnli_asks_as_it_did(release, present, folder):
    ((_, task),) = programs((release.checkout / "docs/formats.md").read_text("utf-8"))
    (folder / "task.toml").write_text(task, "utf-8")
    for language in ("it", "ar"):
        line = f"pct prompt --task task.toml --language {language} --premise 'A dog.' --hypothesis 'It runs.' --json"
        before, now = (json.loads(version.run(folder, line)) for version in (release, present))
        assert before.items() <= now.items()
