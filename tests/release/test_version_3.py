"""What the third release stored gives the same probabilities: runs, exports and saved Keras models."""

import re
import shutil

import numpy as np
import pytest

from tests import tiny
from tests.release.test_stored_runs import assert_holds, json_lines

pytestmark = pytest.mark.slow

TILTED = """
import pct_tf

class Tilted(pct_tf.PCTModel):
    def label_logits(self, part, dropout):
        return super().label_logits(part, dropout) ** 3 + self.slot_states(part, dropout)[:, :3]

METHOD = pct_tf.Method("tilted", Tilted)
"""
# Each run's command, and the flags that open it.
RUNS = {
    "pct": ("train --task xnli --train pairs.csv --model xlm --preset paper-fullshot", ""),
    "match": ("train --task xnli --train pairs.csv --model xlm --epochs 1", ""),
    "tilted": (
        "train --task xnli --train pairs.csv --model xlm --epochs 1 --method tilted:METHOD",
        "--method tilted:METHOD",
    ),
    "bert": ("train --task xnli --train pairs.csv --model bert --method mp --epochs 1", ""),
    "nli": ("train --train pairs.csv --model deberta --epochs 1", ""),
    "read-out": ("train --train pairs.csv --model runs/pct", ""),
    "imported": ("import deberta", ""),
}
KERAS = """
import pct_tf, tf_keras
model = pct_tf.PCTModel.from_pretrained("xlm", prompt="mixed")
model.compile(tf_keras.optimizers.Adam(0.01))
model.fit(pct_tf.make_dataset("pairs.csv", model=model), verbose=0)
model.save("model.keras")
model.save_pretrained("saved")
"""
LOGITS = """
answer = model.predict(pct_tf.make_dataset("test.csv", model=model, training=False), verbose=0).tolist()
"""


@pytest.fixture(scope="module")
def made(third_release, tiny_model, tiny_bert, tiny_nli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-3")
    for name, model in (("xlm", tiny_model), ("bert", tiny_bert), ("deberta", tiny_nli)):
        shutil.copytree(model, folder / name)
    (folder / "tilted.py").write_text(TILTED)
    tiny.labelled(tiny.make_pairs(30)).to_csv(folder / "pairs.csv", index=False)
    test = tiny.labelled(tiny.make_pairs(24, start=100, language="fr"))
    test.loc[0, "premise"] = " ".join(tiny.make_pairs(90)["premise"]).replace(".", " waits.")  # a document
    test.to_csv(folder / "test.csv", index=False)
    for name, (command, _) in RUNS.items():
        third_release.run(folder, f"pct {command} --out runs/{name}")
    third_release.run(folder, "pct calibrate runs/nli test.csv")
    third_release.run(folder, "pct threshold runs/nli --label neutral --at 0.3")
    return folder


def assert_same_answers(folder, words, present, release):
    now, before = (json_lines(version.run(folder, f"pct predict {words}")) for version in (present, release))
    assert len(before) == 24
    assert_holds(now, before)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_answers_as_it_did(name, made, third_release, present):
    assert_same_answers(made, f"runs/{name} test.csv {RUNS[name][1]}", present, third_release)


@pytest.mark.parametrize("kind", ["savedmodel", "litert"])
def test_an_export_answers_as_it_did(kind, made, third_release, present):
    third_release.run(made, f"pct export runs/nli --to {kind} --out {kind}")
    assert_same_answers(made, f"{kind} test.csv", present, third_release)


def test_saved_keras_models_load(made, third_release, present):
    before = third_release.python(made, KERAS + LOGITS)
    for load in ('tf_keras.models.load_model("model.keras")', 'pct_tf.PCTModel.from_pretrained("saved")'):
        now = present.python(made, f"import pct_tf, tf_keras\nmodel = {load}{LOGITS}")
        np.testing.assert_allclose(now, before, atol=1e-5)


def test_the_function_that_the_docs_name_for_the_published_figures_is_there(third_release, present, tmp_path):
    (call,) = re.findall(r"`(pct_tf\.analysis\..*?)`", (third_release.checkout / "docs/reports.md").read_text("utf-8"))
    code = f"import pct_tf.analysis\nanswer = [(row.name, row.accuracy) for row in {call}]"
    assert present.python(tmp_path, code) == third_release.python(tmp_path, code)
