"""Runs in the release's process, where its private names can never change: the inputs, and two shortcuts."""

import gzip
import shutil
import string
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tests.lexical import made_up

from pct_tf.tasks import load_task
from pct_tf.training import checkpoints, grid
from tests import tiny


def write_inputs():
    """Models and data under the names that the docs use. A folder is taken before a hub name, so none is fetched."""
    example = load_task(Path(tiny.__file__).parents[1] / "data/example/reviews.toml").prompt()

    def with_example_words(name):
        return SimpleNamespace(prompts={**load_task(name).prompts, "example": example})

    # The vocabulary also gets the example task's words, and the letters that `pct task new` falls back on.
    with mock.patch.multiple(tiny, load_task=with_example_words, SUBJECTS=[*tiny.SUBJECTS, *string.ascii_uppercase]):
        tiny.write_checkpoint("FacebookAI/xlm-roberta-base", layers=1)
    tiny.write_checkpoint("tiny-large", layers=2)

    data = tiny.write_benchmarks(Path("data"), train=24, test=21)
    shutil.copytree(Path(tiny.__file__).parents[1] / "data/example", data / "example")
    words = made_up.write_data(Path("made-up"))
    made_up.write_aligned(Path("aligned"))
    shutil.copytree(words / "muse", data / "muse")
    for name, code in (("english", "en"), ("french", "fr")):
        Path(f"{name}.txt.gz").write_bytes(gzip.compress((words / f"text/made-up.{code}.txt").read_bytes()))

    pairs = tiny.labelled(tiny.make_pairs(24))
    pairs.to_csv("pairs.csv", index=False)
    pairs.to_excel("pairs.xlsx", index=False)
    # Wrong labels, so that the best epoch on these is an early one.
    pairs.assign(label=[*pairs["label"][1:], pairs["label"][0]]).to_csv("contrary.csv", index=False)
    tiny.labelled(tiny.make_pairs(21, start=100)).assign(language=["en", "fr", "de"] * 7).to_csv(
        "test.csv", index=False
    )
    tiny.labelled(tiny.make_pairs(21, language="fr", start=200)).to_csv("french.csv", index=False)


def keep_stopped_copies():
    """Copy a run to stopped/ at its first checkpoint, as a kill would leave it. The run itself goes on to its end."""
    save = checkpoints.Checkpoints.save

    def save_and_copy(self, progress, variables):
        save(self, progress, variables)
        run = self.folder.parent
        if not Path("stopped", run).exists():
            shutil.copytree(run, Path("stopped", run))

    checkpoints.Checkpoints.save = save_and_copy


write_inputs()
keep_stopped_copies()
# The scripts train in this process, which spares each run an import of TensorFlow.
grid._in_new_process = grid.run_job
