"""The Prometheus metrics. Their names are documented, so they are fixed."""

from collections.abc import Callable
from typing import Any

import prometheus_client as prometheus
from starlette.responses import Response


class Metrics:
    def __init__(self, get_request_count: Callable[[], int]) -> None:
        self.registry = prometheus.CollectorRegistry()
        common: dict[str, Any] = {"namespace": "tfx", "registry": self.registry}
        prometheus.ProcessCollector(registry=self.registry)
        self.texts = prometheus.Counter("texts", "Texts served", **common)
        self.triples = prometheus.Counter("triples", "Triples extracted", **common)
        self.rejections = prometheus.Counter("refusals", "Rejected requests", ["status"], **common)
        self.latency = prometheus.Histogram("request_seconds", "Request latency", **common)
        self.batch_texts = prometheus.Summary("batch_texts", "Texts in a shared batch", **common)
        in_flight = prometheus.Gauge("queued_requests", "In-flight requests", **common)
        in_flight.set_function(get_request_count)

    def create_response(self) -> Response:
        body = prometheus.generate_latest(self.registry)
        return Response(body, media_type=prometheus.CONTENT_TYPE_LATEST)
