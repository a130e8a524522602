"""The gate's figures for Prometheus."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from bitlens.firmware_host.database import StorageError
from bitlens.firmware_host.service import Gate


def _family(kind: type, name: str, meaning: str, labels: str, values: dict) -> Metric:
    family = kind(f"bitlens_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family


class GateCollector(Collector):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def collect(self) -> Iterator[Metric]:
        gate, counter, gauge = self._gate, CounterMetricFamily, GaugeMetricFamily
        lanes, watchers = gate.lanes.items(), gate.watchers.items()
        yield _family(
            counter, "decisions", "Decisions made", "lane decision", dict(gate.recorder.counts)
        )
        yield _family(
            counter, "frames", "Frames seen", "lane", {x: lane.frames for x, lane in lanes}
        )
        yield _family(counter, "reads", "Frames read", "lane", {x: lane.reads for x, lane in lanes})
        yield _family(
            counter,
            "pulses",
            "Pulses given",
            "relay",
            {x: relay.pulses for x, relay in gate.relays.items()},
        )
        yield _family(
            gauge,
            "lag_seconds",
            "Age of the last frame",
            "lane",
            {x: each.lag for x, each in watchers},
        )
        yield _family(
            gauge,
            "fault",
            "Parts that are at fault",
            "part",
            dict.fromkeys(gate.faults.current(), 1),
        )
        with suppress(StorageError):
            yield _family(gauge, "occupancy", "Cars inside", "", {(): gate.store.occupancy()})
            yield _family(
                gauge,
                "outbox_messages",
                "Messages waiting",
                "target",
                gate.store.waiting_messages(),
            )
