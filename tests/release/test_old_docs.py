"""The programs of the release's README and docs run as they are written there, on the tiny model and data."""

import json
import re
import shlex
import shutil

import httpx
import pytest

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

_PROGRAM = re.compile(
    r"^```(?P<language>python|toml)\n(?P<block>.*?)^```"
    r"|^    (?P<curl>curl .*?}')$"
    r"|^    (?P<command>(?:pct |python experiments/)[^\n]*)"
    r"|^\|[^|\n]*\| `(?P<cell>pct export [^`]*)` \|$",
    re.MULTILINE | re.DOTALL,
)


def programs(text):
    """A page's programs in order, each as its kind and its text."""
    text = re.sub(r"\\\n *", "", text)
    for name, value in re.findall(r'^    ([A-Z]+)="(.*?)"', text, re.MULTILINE | re.DOTALL):
        text = text.replace(f"${name}", " ".join(value.split()))
    for found in _PROGRAM.finditer(text):
        if found["block"]:
            yield found["language"], found["block"]
        else:
            yield "curl" if found["curl"] else "command", found["curl"] or found["command"] or found["cell"]


def check_request(present, folder, serve, curl):
    _, written, _, body = shlex.split(curl)
    with present.serving(folder, serve) as address:
        url = httpx.URL(written).copy_with(port=httpx.URL(address).port)
        response = httpx.post(url, content=body, trust_env=False, timeout=120)
    (prediction,) = response.raise_for_status().json()["predictions"]
    assert prediction["label"] and sum(prediction["probabilities"]) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_programs_run(page, stored, release, present, folder):
    count, runs = PAGES[page]
    steps = list(programs((release.checkout / page).read_text("utf-8")))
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
