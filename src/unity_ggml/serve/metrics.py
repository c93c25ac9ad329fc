"""What `/metrics` reports to Prometheus."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "unity_requests",
            "Requests for work that have ended. Status 499 means that the client left.",
            ["path", "status"],
            registry=registry,
        )
        self.request_seconds = Histogram(
            "unity_request_seconds",
            "The time to a successful answer.",
            ["path"],
            buckets=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300],
            registry=registry,
        )
        self.open_requests = Gauge(
            "unity_open_requests", "Requests that hold a place.", registry=registry
        )
        self.lane_jobs = Gauge(
            "unity_lane_jobs", "Jobs that wait or run in a lane.", ["lane"], registry=registry
        )
        self.batch_texts = Histogram(
            "unity_batch_texts",
            "Texts in each shared batch.",
            buckets=[1, 2, 4, 8, 16, 32],
            registry=registry,
        )
        self.characters = Counter(
            "unity_characters", "Characters of text translated.", registry=registry
        )
        self.audio_seconds = Counter(
            "unity_audio_seconds", "Seconds of recordings translated.", registry=registry
        )
