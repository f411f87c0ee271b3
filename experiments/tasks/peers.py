"""Two systems made with sentence-transformers. Run by run_tasks.py, with the Python of the peers' environment.

python peers.py cosine|cross-encoder MODEL SEED TRAIN.parquet TEST.parquet ANSWERS.json
"""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.cross_encoder import CrossEncoderTrainer, CrossEncoderTrainingArguments
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def cosine(name: str, seed: int, train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """A logistic regression on the cosine of the two sentences' embeddings."""
    model = SentenceTransformer(name)

    def cosines(pairs: pd.DataFrame) -> np.ndarray:
        sides = [model.encode(list(pairs[side]), normalize_embeddings=True) for side in ("premise", "hypothesis")]
        return (sides[0] * sides[1]).sum(1, keepdims=True)

    regression = make_pipeline(StandardScaler(), LogisticRegression()).fit(cosines(train), list(train["label"]))
    return regression.predict(cosines(test)).tolist()


def cross_encoder(name: str, seed: int, train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """Fine-tune for 8 epochs with the embeddings frozen. The checkpoint's head is kept if it has these labels."""
    transformers.set_seed(seed)
    labels, known = sorted(set(train["label"])), list(transformers.AutoConfig.from_pretrained(name).id2label.values())
    keeps_head = sorted(known) == labels
    labels = known if keeps_head else labels
    loading = {"ignore_mismatched_sizes": True, "dtype": "float32"}
    model = CrossEncoder(name, num_labels=len(labels), max_length=256, model_kwargs=loading)
    if not keeps_head:
        model.model.classifier.reset_parameters()
    model.model.base_model.embeddings.requires_grad_(False)
    columns = {side: list(train[side]) for side in ("premise", "hypothesis")}
    pairs = datasets.Dataset.from_dict({**columns, "label": list(map(labels.index, train["label"]))})
    with tempfile.TemporaryDirectory() as folder:
        recipe = {"num_train_epochs": 8, "per_device_train_batch_size": 8, "learning_rate": 2e-5, "warmup_steps": 0.1}
        quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        CrossEncoderTrainer(model, CrossEncoderTrainingArguments(folder, seed=seed, **recipe, **quiet), pairs).train()
    logits = model.predict(list(zip(test["premise"], test["hypothesis"], strict=True)), batch_size=16)
    return [labels[index] for index in logits.argmax(1)]


if __name__ == "__main__":
    system, name, seed, train_file, test_file, out = sys.argv[1:]
    function = {"cosine": cosine, "cross-encoder": cross_encoder}[system]
    answers = function(name, int(seed), pd.read_parquet(train_file), pd.read_parquet(test_file))
    Path(out).write_text(json.dumps(answers))
