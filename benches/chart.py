#!/usr/bin/env python3
"""Draws the README's chart from the runs that docs/performance.md saves in target/criterion.

    python3 benches/chart.py > docs/fanout.svg
"""

import json
from pathlib import Path
from statistics import median

RESULTS = Path(__file__).parent.parent / "target" / "criterion"
PANELS = {
    "fanout_each_10000": "One commit, read by 10,000 watchers",
    "fanout_batch_10000": "100 commits, read by 10,000 watchers",
}
BARS = {"orchstate": "orchstate", "tokio": "tokio broadcast", "channels": "a channel each"}
LEFT, LONGEST, ROW = 125, 330, 22


def printed(estimates):
    """The figure that criterion prints: the slope where it has one, and otherwise the mean."""
    return (estimates["slope"] or estimates["mean"])["point_estimate"]


def nanoseconds(group, name):
    runs = sorted((RESULTS / group / name).glob("run*/estimates.json"))
    return [printed(json.loads(run.read_text())) for run in runs]


def duration(time):
    return f"{time / 1e6:.1f} ms" if time >= 1e6 else f"{time / 1e3:.0f} µs"


def panel(group, title, top):
    runs = {name: nanoseconds(group, name) for name in BARS}
    times = {name: median(runs[name]) for name in BARS}
    yield f'<text x="12" y="{top}" font-weight="bold">{title}</text>'
    for row, (name, label) in enumerate(BARS.items(), 1):
        y, width = top + row * ROW, LONGEST * times[name] / max(times.values())
        ours = name == "orchstate"
        within_runs = median(a / b for a, b in zip(runs[name], runs["orchstate"], strict=True))
        ratio = "" if ours else f" ({within_runs:.1f}×)"
        colour = "#1f6feb" if ours else "#afb8c1"
        yield f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>'
        yield f'<rect x="{LEFT}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>'
        yield f'<text x="{LEFT + width + 6:.0f}" y="{y}">{duration(times[name])}{ratio}</text>'


height = (len(BARS) + 1.6) * ROW
print(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="580" height="{height * len(PANELS) + 6:.0f}"'
    ' font-family="sans-serif" font-size="13" fill="#1f2328">'
)
print('<rect width="100%" height="100%" rx="6" fill="#fff"/>')
for at, (group, title) in enumerate(PANELS.items()):
    print(*panel(group, title, round(24 + at * height)), sep="\n")
print("</svg>")
