"""The answers of a prediction job so far, kept in a hidden file so that the same command resumes after a kill."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.runs.prediction import Answerer, Answers
from pct_tf.storage import held


@contextmanager
def resuming(answerer: Answerer, out: Path) -> Iterator[Answerer]:
    """Yield an answerer that writes a line for each chunk, and reads those of an earlier try while they still apply.

    A line holds a digest of the model and the pairs, and no text. The file is removed when the block succeeds.
    Its name leaves out the ending of `out`, so that the answers also serve for another format.
    """
    path = out.with_name(f".{out.stem}.answers")
    path.touch()
    with held(path) as is_ours, path.open("rb") as file:
        if is_ours is False:
            raise InputError(f"another process is writing {out}. Wait for it, or stop it.")

        def answer(pairs: pd.DataFrame, advance: Callable[[int], object]) -> Answers:
            content = json.dumps([repr(answerer.identity), pairs.to_dict("list")])
            digest, start = hashlib.sha256(content.encode()).hexdigest(), file.tell()
            with suppress(ValueError):
                stored, probabilities, labels, was_cut, *lists = json.loads(line := file.readline())
                if stored == digest and line.endswith(b"\n"):
                    if not start:
                        notice(f"resuming from the answers in {path}.")
                    advance(len(pairs))
                    return Answers(np.array(probabilities), np.array(labels), was_cut and np.array(was_cut), *lists)
            answers = answerer.answer(pairs, advance)
            # On a full disk it is the output that must fail, and say so.
            with suppress(OSError), path.open("ab") as appending:
                appending.truncate(start)
                appending.write(json.dumps([digest, *answers], default=np.ndarray.tolist).encode() + b"\n")
            file.seek(0, os.SEEK_END)
            return answers

        try:
            yield replace(answerer, answer=answer)
        except BaseException:
            with path.open("rb") as written:
                if not written.readline().endswith(b"\n"):  # there is nothing to resume from
                    path.unlink()
            raise
        path.unlink()
