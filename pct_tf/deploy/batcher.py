"""Concurrent requests joined into batches for a model, with light ones ahead of heavy ones. No TensorFlow."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pct_tf.deploy.protocol import count_pairs
from pct_tf.deploy.signature_names import Columns

Predict = Callable[[Columns, Callable[[], object]], Columns]

_BATCH_PAIRS = 64
# The most work of a request in each lane: a few short pairs, an answer with its contexts, and all else.
_LANES = (2_000, 40_000, math.inf)
# Clients that were just answered often ask again at once. Waiting for them, this share of the last batch's time
# and no more than these seconds, keeps them in one batch, which costs less than two small ones.
_LINGER_SHARE, _LONGEST_LINGER = 0.02, 0.02
# In seconds. LiteRT holds Python's lock while it computes, so requests are read and answered only in these pauses.
# Heavy work then waits for the lighter lanes, though never so long that they could starve it.
_PAUSE, _HEAVY_PAUSE, _LONGEST_WAIT = 0.001, 0.004, 0.5


class QueueFull(Exception):
    """The request would take the waiting pairs over the limit."""


class _Abandoned(Exception):
    """Every client of the batch has left."""


@dataclass(frozen=True, eq=False)
class _Job:
    predict: Predict
    columns: Columns
    answer: "asyncio.Future[Columns]"


class Batcher:
    """Predicts in a thread for each lane, while `work` runs. At most `max_queue` pairs wait in a lane."""

    def __init__(self, max_queue: int) -> None:
        self._lanes: list[_Lane] = []
        for _ in _LANES:
            self._lanes.append(_Lane(max_queue, list(self._lanes)))

    @property
    def waiting(self) -> int:
        return sum(sum(lane.waiting.values()) for lane in self._lanes)

    def submit(self, predict: Predict, columns: Columns, work: int = 0) -> "asyncio.Future[Columns]":
        """Cancel the answer to give up the place in the queue, or to stop the work at its next step."""
        lane = next(lane for lane, most in zip(self._lanes, _LANES, strict=True) if work <= most)
        return lane.submit(_Job(predict, columns, asyncio.get_running_loop().create_future()))

    async def work(self) -> None:
        await asyncio.gather(*(lane.work() for lane in self._lanes))


class _Lane:
    def __init__(self, max_queue: int, lighter: list["_Lane"]) -> None:
        self._max_queue, self._lighter = max_queue, lighter
        # In order of arrival, each with the room that it takes.
        self.waiting: dict[_Job, int] = {}
        self.busy_until = 0.0
        self._arrived = asyncio.Event()

    def submit(self, job: _Job) -> "asyncio.Future[Columns]":
        room = max(count_pairs(job.columns), 1)
        if sum(self.waiting.values()) + room > self._max_queue:
            raise QueueFull
        job.answer.add_done_callback(lambda _: self.waiting.pop(job, None))
        self.waiting[job], self.busy_until = room, math.inf
        self._arrived.set()
        return job.answer

    async def work(self) -> None:
        while True:
            await self._arrived.wait()
            if not (jobs := self._take()):
                self._arrived.clear()
                self.busy_until = time.monotonic() + _HEAVY_PAUSE
                continue
            start = time.monotonic()
            await self._answer(jobs)
            linger = min(_LINGER_SHARE * (time.monotonic() - start), _LONGEST_LINGER)
            # An event loop cannot sleep for less than a millisecond.
            await asyncio.sleep(linger if linger >= 1e-3 else 0)

    def _take(self) -> list[_Job]:
        """Only light requests share a batch."""
        jobs: list[_Job] = []
        pairs = 0
        for job, room in list(self.waiting.items()):
            pairs += room
            if jobs and (self._lighter or pairs > _BATCH_PAIRS or job.predict != jobs[0].predict):
                break
            jobs.append(job)
            del self.waiting[job]
        return jobs

    def _step(self, jobs: list[_Job]) -> None:
        time.sleep(_HEAVY_PAUSE if self._lighter else _PAUSE)
        latest = time.monotonic() + _LONGEST_WAIT
        while any(time.monotonic() < min(lane.busy_until, latest) for lane in self._lighter):
            time.sleep(_HEAVY_PAUSE)
        if all(job.answer.done() for job in jobs):
            raise _Abandoned

    async def _answer(self, jobs: list[_Job]) -> None:
        columns = {name: [text for job in jobs for text in job.columns[name]] for name in jobs[0].columns}
        try:
            outputs = await asyncio.to_thread(jobs[0].predict, columns, partial(self._step, jobs))
        except Exception as error:
            for job in (job for job in jobs if not job.answer.done()):
                # Each alone, so that a request which the model refuses takes no other with it.
                await self._answer([job]) if len(jobs) > 1 else job.answer.set_exception(error)
            return
        start = 0
        for job in jobs:
            end = start + count_pairs(job.columns)
            if not job.answer.done():
                job.answer.set_result({name: values[start:end] for name, values in outputs.items()})
            start = end
