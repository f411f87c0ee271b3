"""Concurrent requests joined into batches for a model. No TensorFlow."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from pct_tf.deploy.protocol import count_pairs
from pct_tf.deploy.signature_names import INPUTS, Columns

_BATCH_PAIRS = 64
# Clients that were just answered often ask again at once. Waiting for them, this share of the last batch's time
# and no more than these seconds, keeps them in one batch, which costs less than two small ones.
_LINGER_SHARE, _LONGEST_LINGER = 0.02, 0.02


class QueueFull(Exception):
    """The request would take the waiting pairs over the limit."""


@dataclass(frozen=True, eq=False)
class _Job:
    predict: Callable[[Columns], Columns]
    columns: Columns
    answer: "asyncio.Future[Columns]"


class Batcher:
    """Predicts in a thread, a batch at a time, while `work` runs. At most `max_queue` pairs wait."""

    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        # In order of arrival, each with the room that it takes.
        self._waiting: dict[_Job, int] = {}
        self._arrived = asyncio.Event()

    @property
    def waiting(self) -> int:
        return sum(self._waiting.values())

    def submit(self, predict: Callable[[Columns], Columns], columns: Columns) -> "asyncio.Future[Columns]":
        """Cancel the answer to give up the place in the queue."""
        room = max(count_pairs(columns), 1)
        if self.waiting + room > self._max_queue:
            raise QueueFull
        job = _Job(predict, columns, asyncio.get_running_loop().create_future())
        job.answer.add_done_callback(lambda _: self._waiting.pop(job, None))
        self._waiting[job] = room
        self._arrived.set()
        return job.answer

    async def work(self) -> None:
        while True:
            await self._arrived.wait()
            if not (jobs := self._take()):
                self._arrived.clear()
                continue
            start = time.monotonic()
            await self._answer(jobs)
            linger = min(_LINGER_SHARE * (time.monotonic() - start), _LONGEST_LINGER)
            # An event loop cannot sleep for less than a millisecond.
            await asyncio.sleep(linger if linger >= 1e-3 else 0)

    def _take(self) -> list[_Job]:
        jobs: list[_Job] = []
        pairs = 0
        for job, room in list(self._waiting.items()):
            pairs += room
            if jobs and (pairs > _BATCH_PAIRS or job.predict != jobs[0].predict):
                break
            jobs.append(job)
            del self._waiting[job]
        return jobs

    async def _answer(self, jobs: list[_Job]) -> None:
        columns = {name: [text for job in jobs for text in job.columns[name]] for name in INPUTS}
        try:
            outputs = await asyncio.to_thread(jobs[0].predict, columns)
        except Exception as error:
            if len(jobs) > 1:
                # Each alone, so that a request which the model refuses takes no other with it.
                for job in jobs:
                    await self._answer([job])
            elif not jobs[0].answer.done():
                jobs[0].answer.set_exception(error)
            return
        start = 0
        for job in jobs:
            end = start + count_pairs(job.columns)
            if not job.answer.done():
                job.answer.set_result({name: values[start:end] for name, values in outputs.items()})
            start = end
