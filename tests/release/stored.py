"""The runs that the release makes, each when a test first asks for it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

# The releases drew other masks, so only a run without dropout can be trained to the very weights that they reached.
NO_DROPOUT = "--dropout 0"


@dataclass(frozen=True)
class Made:
    """A run's folder, the command that trains it, and what is done with it afterwards."""

    folder: str
    command: str
    then: tuple[str, ...] = ()
    needs: str | None = None

    @property
    def upgraded(self):
        """The command after the step in CHANGELOG.md."""
        return self.command.replace("run_fewshot.py", "run_fewshot.py --preset paper-fewshot")


def _trained(name, flags, *then, needs=None):
    command = f"pct train --out runs/{name} --learning-rate 0.003 --checkpoint-every 5 {NO_DROPOUT} {flags}"
    return Made(f"runs/{name}", command, then, needs)


def _scripted(folder, words):
    flags = "--seeds 1 --sample 6 --epochs 3 --batch-size 12 --learning-rate 0.003 --checkpoint-every 5"
    return Made(folder, f"python experiments/{words} {flags} {NO_DROPOUT}")


_OWN = "--task xnli --train pairs.csv --batch-size 8 --epochs 3"
_BENCHMARK = "--task xnli --data-dir data --batch-size 8 --epochs 3"
_WORDS = "--task xnli --data-dir made-up --vectors aligned --hidden-size 8 --batch-size 16 --epochs 3"
_REVIEWS = "--task data/example/reviews.toml --train data/example/reviews.csv"

# Each run's first checkpoint falls within an epoch.
RUNS = {
    "pct": _trained("pct", f"{_OWN} --preset paper-fewshot --dev contrary.csv --checkpoint-every 7"),
    "fewshot": _trained("fewshot", f"{_OWN} --model tiny-large", "pct calibrate runs/fewshot french.csv"),
    "ft": _trained("ft", f"{_BENCHMARK} --method ft"),
    "mp": _trained("mp", f"{_OWN} --method mp"),
    "bilstm": _trained("bilstm", f"{_WORDS} --method bilstm"),
    "attention": _trained("attention", f"{_WORDS} --method attention"),
    "continued": _trained("continued", "--task xnli --train french.csv --from runs/fewshot", needs="fewshot"),
    "own-task": _trained("own-task", f"{_REVIEWS} --epochs 1"),
    "authors-code": _trained("authors-code", f"{_BENCHMARK} --preset authors-code"),
    "large": _trained("large", f"{_BENCHMARK} --model tiny-large"),
    "run_fewshot": _scripted("runs/scripts/pct-k16-seed1", "run_fewshot.py --out runs/scripts --shots 16 --method pct"),
    "run_fullshot": _scripted("runs/fullshot/xnli-pct-tiny-large-seed1", "run_fullshot.py --model tiny-large"),
}


def pairs_file(name):
    """The labelled pairs that a run is tested on."""
    return "data/example/reviews_test.csv" if name == "own-task" else "test.csv"


class Stored:
    """The release's folder. Tests work on copies, which have the same relative paths."""

    def __init__(self, release, folder):
        self.release, self.folder = release, folder
        release.python(folder, Path(__file__).with_name("inside_release.py").read_text("utf-8"))
        self._inputs = list(folder.iterdir())
        self._printed = {}

    def printed(self, line):
        """What the release printed for a command. Each runs once."""
        if line not in self._printed:
            self._printed[line] = self.release.run(self.folder, line)
        return self._printed[line]

    def make(self, name):
        made = RUNS[name]
        if made.needs:
            self.make(made.needs)
        for line in (made.command, *made.then):
            self.printed(line)
        return self.folder / made.folder

    def score(self, name):
        self.make(name)
        line = f"pct evaluate {RUNS[name].folder} --test {pairs_file(name)} --json"
        return line, self.printed(line)

    def copy_inputs(self, to):
        for path in self._inputs:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, to / path.name)

    def copy_run(self, name, to, stopped=False):
        """Copy a finished run, or the same as it was at its checkpoint, and any run that it began from."""
        made, finished = RUNS[name], self.make(name)
        if made.needs:
            self.copy_run(made.needs, to)
        return shutil.copytree(self.folder / "stopped" / made.folder if stopped else finished, to / made.folder)
