"""Pairs that an export must answer as its run does, and the ways to ask it."""

import re
import sys

import pandas as pd

from pct_tf.deploy.signature_names import INPUTS
from pct_tf.tasks.task_file import load_task
from tests import processes, tiny

LANGUAGES = list(load_task("xnli").prompt().templates)
ORDINARY = pd.concat(
    [tiny.make_pairs(5, language=code, start=index) for index, code in enumerate(LANGUAGES)], ignore_index=True
)[list(INPUTS)]
_SPELLINGS = ("DE", " fr ", "zh-CN", "pt_BR", "\xa0Ur", "xx", "", "German", "fra_Latn", "Chinese (Han)", "MĀORI", "nan")
CODES = pd.DataFrame([("The dog runs. ", " The {mask} waits!", code) for code in _SPELLINGS], columns=INPUTS)
EDGES = pd.DataFrame(
    [
        ("The man sings and waits. " * 200, "The man never sings.", "de"),
        ("The man sings.", "The man never sings. " * 200, "ar"),
        ("The <mask> sings </s>.", "<s> The man <mask>.", "fr"),
        ("", "The man sings.", "en"),
        ("The man sings.", " \u3000\u200b\n", "de"),
        ("...", "A\x00b 😀", "en"),
    ],
    columns=INPUTS,
)
ADDED = pd.DataFrame([("The <SKU> sings dogcook.", "<SKU>man waits<SKU> <SKU>", "en")], columns=INPUTS)
ALL = pd.concat([ORDINARY, CODES, EDGES, ADDED], ignore_index=True)

# The graph-mode loader is the one that works as TensorFlow Serving does: a session, its init op, and tensor names.
_PLAIN_TENSORFLOW = """
import json, os, sys
os.environ.pop("TF_USE_LEGACY_KERAS", None)  # transformers set it in the parent
sys.modules.update(dict.fromkeys(["pct_tf", "transformers", "sentencepiece"]))
import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

graph = SavedModel.FromString(open(sys.argv[1] + "/saved_model.pb", "rb").read()).meta_graphs[0].graph_def
functions = {function.signature.name: function.node_def for function in graph.library.function}
ops = {node.op for nodes in (graph.node, *functions.values()) for node in nodes} - set(functions)
not_core = sorted(op for op in ops if op_def_registry.get(op) is None)
import tensorflow_text

def plain(outputs):
    return {"label": [label.decode() for label in outputs["label"]], "probabilities": outputs["probabilities"].tolist()}

requests, answers = json.load(sys.stdin), {}
model = tf.saved_model.load(sys.argv[1])
calls = (model.signatures["serving_default"](**{k: tf.constant(v, tf.string) for k, v in r.items()}) for r in requests)
answers["eager"] = [plain({name: value.numpy() for name, value in outputs.items()}) for outputs in calls]
del model
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    signature = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1]).signature_def["serving_default"]
    fetches = {name: tensor.name for name, tensor in signature.outputs.items()}
    feeds = ({signature.inputs[name].name: texts for name, texts in request.items()} for request in requests)
    answers["session"] = [plain(session.run(fetches, feed)) for feed in feeds]
print(json.dumps({"not_core": not_core, "tensorflow": tf.__version__, **answers}))
"""

_MODEL_CARD = """
import json, os, sys
results = []
for folder, code, rows in json.load(sys.stdin):
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.modules.pop("predict", None)
    sys.modules["pct_tf"], names = None, {}
    exec(code, names)
    problems = type(names["model"].network).from_pretrained(".", output_loading_info=True)[1]
    assert not any(problems.values()), problems
    results.append(names["model"].predict(rows))
print(json.dumps(results))
"""


def columns(pairs):
    return {name: pairs[name].tolist() for name in INPUTS}


def expected(run, pairs):
    """The run's labels and probabilities, with an export's values for a pair that has none."""
    table = run.predict(pairs)
    return [label or "" for label in table["label"]], table.filter(like="probability_").fillna(0.0).to_numpy()


def in_plain_tensorflow(version, tables, python=sys.executable):
    return processes.answer([python, "-c", _PLAIN_TENSORFLOW, version], [columns(table) for table in tables])


def in_pytorch(python, folders, pairs):
    """For each export, the answers that the code of its own model card gives."""
    codes = [re.search(r"```python\n(.*?)```", (f / "README.md").read_text("utf-8"), re.DOTALL)[1] for f in folders]
    jobs = [(str(folder), code, pairs.to_numpy().tolist()) for folder, code in zip(folders, codes, strict=True)]
    return processes.answer([python, "-c", _MODEL_CARD], jobs)
