"""Batching, with a model that repeats its input."""

import asyncio

import pytest

from pct_tf.deploy.batcher import Batcher, QueueFull
from pct_tf.errors import InputError


def request(*texts):
    return {"premise": list(texts), "hypothesis": list(texts), "language": [""] * len(texts)}


def answer_all(requests, cancelled=()):
    """The batches that the model saw, and each request's answer."""
    batches = []

    def predict(columns, step):
        batches.append(columns["premise"])
        if "bad" in columns["premise"]:
            raise InputError("refused")
        return {"label": columns["premise"]}

    async def main():
        batcher = Batcher(1000)
        answers = [batcher.submit(predict, each) for each in requests]
        for index in cancelled:
            answers[index].cancel()
        worker = asyncio.create_task(batcher.work())
        try:
            return await asyncio.wait_for(asyncio.gather(*answers, return_exceptions=True), 60)
        finally:
            worker.cancel()

    return batches, asyncio.run(main())


def test_waiting_requests_share_a_batch_and_get_their_own_rows():
    requests = [request("a"), request(), request("b", "c"), request(*"d" * 100), request("e")]
    batches, answers = answer_all(requests)
    assert batches == [["a", "b", "c"], ["d"] * 100, ["e"]]
    assert answers == [{"label": each["premise"]} for each in requests]


def test_a_refused_request_takes_no_other_with_it():
    first, second, third = answer_all([request("a"), request("bad"), request("c")])[1]
    assert (first, type(second), third) == ({"label": ["a"]}, InputError, {"label": ["c"]})


def test_an_abandoned_request_is_not_computed():
    assert answer_all([request("a"), request("b")], cancelled=[0])[0] == [["b"]]


def test_the_queue_is_counted_in_pairs():
    async def main():
        batcher = Batcher(3)
        batcher.submit(dict, request("a", "b"))
        with pytest.raises(QueueFull):
            batcher.submit(dict, request("c", "d"))
        batcher.submit(dict, request())
        with pytest.raises(QueueFull):
            batcher.submit(dict, request())

    asyncio.run(main())


def test_requests_for_two_versions_never_share_a_batch():
    async def main():
        batcher = Batcher(10)
        old, new = (
            lambda columns, step, name=name: {"label": [name] * len(columns["premise"])} for name in ("old", "new")
        )
        answers = [batcher.submit(predict, request("a")) for predict in (old, old, new)]
        worker = asyncio.create_task(batcher.work())
        labels = [answer["label"] for answer in await asyncio.gather(*answers)]
        worker.cancel()
        return labels

    assert asyncio.run(main()) == [["old"], ["old"], ["new"]]
