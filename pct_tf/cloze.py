"""Lets Keras open the `.keras` files of format version 1, which name `pct_tf.cloze.pct` as their class's module."""

import sys

from pct_tf.pct import model

sys.modules[f"{__name__}.pct"] = model
