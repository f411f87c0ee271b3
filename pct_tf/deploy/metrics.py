"""What the server tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from pct_tf.deploy.batcher import Batcher
from pct_tf.deploy.versions import Versions


class Metrics:
    def __init__(self, versions: Versions, batcher: Batcher) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("pct_requests", "Predict requests, by their status", ["status"], registry=registry)
        self.answers = Counter("pct_answers", "Pairs answered, by their label", ["label"], registry=registry)
        self.seconds = Histogram("pct_request_seconds", "Time to answer a predict request", registry=registry)
        for name, meaning, value in (
            ("pct_queue_pairs", "Pairs that wait for the model", lambda: batcher.waiting),
            ("pct_version", "The version that is served", lambda: versions.current.number),
            ("pct_failed_versions", "Versions in the folder that would not load", lambda: len(versions.failed)),
        ):
            Gauge(name, meaning, registry=registry).set_function(value)

    def record_answers(self, labels: list[str], seconds: float) -> None:
        self.requests.labels(200).inc()
        self.seconds.observe(seconds)
        for label in labels:
            self.answers.labels(label).inc()
