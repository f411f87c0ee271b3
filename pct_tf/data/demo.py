"""The demo's pairs. All are model-written and model-labelled, and they are no benchmark."""

from pathlib import Path

TRAIN = Path(__file__).with_name("demo_train.tsv")
TEST = Path(__file__).with_name("demo_test.tsv")
