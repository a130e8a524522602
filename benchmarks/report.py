"""Results as Markdown tables."""

from collections.abc import Callable
from typing import Any

Figures = dict[str, Any]


def _table(corner: str, names: list[str], rows: dict[str, list[str]]) -> str:
    lines = [[corner, *names], ["---"] * (len(names) + 1)]
    lines += [[title, *cells] for title, cells in rows.items()]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _shown(value: float | None, pattern: str) -> str:
    return "unknown" if value is None else pattern.format(value)


def _accuracy(figures: Figures, _: Figures) -> str:
    crashes = f", {figures['crashes']} crashes" if figures["crashes"] else ""
    if "false_reads" in figures:
        return f"{figures['false_reads']} false reads{crashes}"
    return f"{figures['accuracy']:.1%} ({figures['right']}/{figures['plates']}){crashes}"


def _latency(figures: Figures, first: Figures) -> str:
    ratio = figures["mean_ms"] / first["mean_ms"]
    return "{mean_ms:.2f} / {p50_ms:.2f} / {p99_ms:.2f}".format(**figures) + f" ({ratio:.1f}×)"


def to_markdown(results: Figures) -> str:
    names = list(results["readers"])

    def by_set(corner: str, cell: Callable[[Figures, Figures], str]) -> str:
        rows = {
            title: [cell(figures[name], figures[names[0]]) for name in names]
            for title, figures in results["sets"].items()
        }
        return _table(corner, names, rows)

    footprint = {
        title: [_shown(results["readers"][name][key], pattern) for name in names]
        for title, key, pattern in (
            ("parameters", "parameters", "{:,}"),
            ("model bytes", "bytes", "{:,}"),
            ("start to first result, s", "start_seconds", "{:.2f}"),
            ("peak memory, MB", "peak_memory_mb", "{:.0f}"),
        )
    }
    return "\n\n".join(
        [
            f"{results['machine']}; threads: {results['threads']}",
            by_set("Whole plate right", _accuracy),
            by_set("ms: mean / p50 / p99", _latency),
            by_set("FPS", lambda figures, _: f"{figures['fps']:.0f}"),
            _table("Footprint", names, footprint),
        ]
    )
