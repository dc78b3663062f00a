from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from roadsight.serving.messages import Answer, ServedModel


class Metrics:
    """Only a model that answered becomes a label, so callers cannot make series grow."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        self.requests = Counter("roadsight_requests", "Requests to detect", ["status"], registry=registry)
        self.under_way = Gauge("roadsight_requests_under_way", "Requests that are with a replica", registry=registry)
        self._seconds = Histogram(
            "roadsight_detection_seconds", "From a whole upload to its answer", ["model", "version"], registry=registry
        )
        self._batch = Histogram(
            "roadsight_batch_size", "The size of each answer's batch", buckets=(1, 2, 4, 8, 16), registry=registry
        )
        self._version = Gauge("roadsight_model_version", "The version that answers", ["model"], registry=registry)
        self._fault = Gauge("roadsight_model_fault", "1 if `live` cannot be loaded", ["model"], registry=registry)

    def answered(self, model: str, answer: Answer, seconds: float) -> None:
        self.requests.labels("200").inc()
        self._seconds.labels(model, answer.version).observe(seconds)
        self._batch.observe(answer.batch)

    def render(self, models: Iterable[ServedModel]) -> bytes:
        for gauge in (self._version, self._fault):
            gauge.clear()
        for model in models:
            self._fault.labels(model.name).set(model.fault is not None)
            if model.version:
                self._version.labels(model.name).set(model.version)
        return generate_latest(self._registry)
