"""Draws the headline rows of the benchmark's results as an SVG: plot.py RESULTS PICTURE."""

import csv
import sys
from html import escape
from pathlib import Path

WIDTH, ROW_HEIGHT, MARGIN = 760, 34, 10
BARS_AT, BAR_WIDTH, RATIO_AT = 250, 220, 590
OURS, THEIRS = "#0969da", "#afb8c1"

Line = dict[str, str]


def read_headlines(path: Path) -> list[tuple[Line, Line]]:
    """Returns each headline row's subject, with the contender that its target is about."""
    rows: dict[str, list[Line]] = {}
    with path.open(newline="") as file:
        for line in csv.DictReader(file, delimiter="\t"):
            if line["headline"]:
                rows.setdefault(line["row"], []).append(line)
    if not rows:
        sys.exit(f"{path} has no headline row; run `make run-bench BENCH_ARGS=headline`")
    for name, lines in rows.items():
        if len(lines) < 2 or not lines[1]["ratio"] or not lines[1]["bound"]:
            sys.exit(f"{path} lacks a figure of {name}; `make bench` installs the peers")
    return [(lines[0], lines[1]) for lines in rows.values()]


def text(x: float, y: int, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y}">{escape(words)}</text>'


def bar(line: Line, longest: float, y: int, colour: str) -> str:
    ns = float(line["median"])
    width = BAR_WIDTH * ns / longest
    time = f"{ns:.3g} ns" if ns < 999.5 else f"{ns / 1000:.3g} µs"
    shape = f'<rect x="{BARS_AT}" y="{y}" width="{width:.1f}" height="11" fill="{colour}"/>'
    return shape + text(BARS_AT + width + 5, y + 10, f"{time} {line['contender']}")


def draw_row(subject: Line, other: Line, y: int) -> str:
    longest = max(float(subject["median"]), float(other["median"]))
    ratio = f"{float(other['ratio']):.2f}× (target {other['bound']}×)"
    return (
        text(MARGIN, y + 16, subject["headline"])
        + bar(subject, longest, y, OURS)
        + bar(other, longest, y + 13, THEIRS)
        + text(RATIO_AT, y + 10, ratio)
        + text(RATIO_AT, y + 23, other["verdict"].lower())
    )


def draw(rows: list[tuple[Line, Line]]) -> str:
    height = 2 * MARGIN + (len(rows) + 1) * ROW_HEIGHT - 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(MARGIN, MARGIN + 10, "Shorter is faster. Each row has its own scale."),
    ]
    for number, (subject, other) in enumerate(rows, 1):
        parts.append(draw_row(subject, other, number * ROW_HEIGHT))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: plot.py RESULTS PICTURE")
    Path(sys.argv[2]).write_text(draw(read_headlines(Path(sys.argv[1]))), encoding="utf-8")
