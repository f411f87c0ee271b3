"""A user's file to a checked pandas table, and predictions back to a file. No TensorFlow.

A pair table has a RangeIndex and these columns:

    premise, hypothesis  text, exactly as the source has it
    label                int64, an index into the task's labels, or -1 for none
    language             the hypothesis's language code
    premise_language     the premise's
    pair_id              text that translations of a pair share, or ""
"""

from pct_tf.pairs.options import ReadOptions
from pct_tf.pairs.reader import Chunk, file_labels, read_pairs, read_with_task, stream_pairs
from pct_tf.pairs.samples import hold_out, sample_evenly, sample_rows, sample_shots, split_folds
from pct_tf.pairs.table import NO_LABEL, pair_keys, table_hash
from pct_tf.pairs.writer import check_output_path, write_predictions
