"""The programs on a page of the docs."""

import re
import shlex
import textwrap

import httpx
import pytest

_PROGRAM = re.compile(
    r"^```(?P<language>python|toml|csv)\n(?P<block>.*?)^```"
    r"|^    (?P<curl>curl .*?}')$"
    r"|^    (?P<command>(?:pct |python (?!-m venv))[^\n]*)"
    r"|^\|[^|\n]*\| `(?P<cell>pct export [^`]*)` \|$",
    re.MULTILINE | re.DOTALL,
)


def programs(text):
    """A page's programs in order, each as its kind and its text."""
    text = re.sub(r"\\\n *", "", text)
    text = re.sub(r"(?ms)^```sh\n(.*?)^```", lambda found: textwrap.indent(found[1], "    "), text)
    # From the last, so that each use gets the value that was set before it.
    for found in reversed(list(re.finditer(r'(?ms)^    ([A-Z]+)="(.*?)"', text))):
        text = text[: found.end()] + text[found.end() :].replace(f"${found[1]}", " ".join(found[2].split()))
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
