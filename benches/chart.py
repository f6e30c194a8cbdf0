#!/usr/bin/env python3
"""Draws the README's chart from the runs that docs/performance.md saves in target/criterion.

Usage: python3 benches/chart.py > docs/fanout.svg
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

RESULTS = Path(__file__).parent.parent / "target" / "criterion"
PANELS = {
    "fanout_each_10000": "One commit, read by 10,000 watchers",
    "fanout_batch_10000": "100 commits, read by 10,000 watchers",
}
BARS = {
    "orchstate_typed": "orchstate, lent",
    "orchstate": "orchstate, owned",
    "orchstate_stoppable": "… with stoppers",
    "orchstate_interleaved": "… two selections",
    "orchstate_events_kept": "… events kept",
    "orchstate_select": "… through select!",
    "tokio": "tokio broadcast",
    "channels": "a channel each",
}
LEFT, LONGEST, ROW = 135, 360, 22


def printed(estimates: dict[str, Any]) -> float:
    """The figure that criterion prints: the slope where it has one, and otherwise the mean."""
    return float((estimates["slope"] or estimates["mean"])["point_estimate"])


def nanoseconds(group: str, name: str) -> list[float]:
    runs = sorted((RESULTS / group / name).glob("run*/estimates.json"))
    return [printed(json.loads(run.read_text())) for run in runs]


def duration(time: float) -> str:
    return f"{time / 1e6:.1f} ms" if time >= 1e6 else f"{time / 1e3:.0f} µs"


def panel(times: dict[str, float], title: str, top: int) -> Iterator[str]:
    yield f'<text x="12" y="{top}" font-weight="bold">{title}</text>'
    for row, (name, time) in enumerate(times.items(), 1):
        y, width = top + row * ROW, LONGEST * time / max(times.values())
        colour = "#1f6feb" if name.startswith("orchstate") else "#afb8c1"
        yield f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{BARS[name]}</text>'
        yield f'<rect x="{LEFT}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>'
        yield f'<text x="{LEFT + width + 6:.0f}" y="{y}">{duration(time)}</text>'


top = 24
shapes: list[str] = []
for group, title in PANELS.items():
    times = {name: median(runs) for name in BARS if (runs := nanoseconds(group, name))}
    shapes += panel(times, title, top)
    top += round((len(times) + 1.6) * ROW)
print(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="580" height="{top - 18}"'
    ' font-family="sans-serif" font-size="13" fill="#1f2328">'
)
print('<rect width="100%" height="100%" rx="6" fill="#fff"/>', *shapes, "</svg>", sep="\n")
