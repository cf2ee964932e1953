"""Draws the instruction counts that bench_calls prints: chart.py < OUTPUT > docs/calls.svg"""

import re
import sys
from html import escape

WORKLOADS = ("scalars", "tensors", "result", "out", "nested", "kv-cache")
ROW = re.compile(r"(\S+) +(.+?) +(\d+) +[\d.]+ +[\d.]+ +\S+")
PANEL, LABEL, BAR, STEP = 470, 200, 210, 18


def panel(x: int, y: int, title: str, counts: dict[str, int]) -> list[str]:
    """Each has a scale of its own."""
    parts = [f'<text x="{x + LABEL}" y="{y}" font-weight="bold">{title}</text>']
    for name, count in counts.items():
        y += STEP
        width = round(BAR * count / max(counts.values()))
        colour = "#1f6feb" if name.startswith("tabi") else "#8c959f"
        parts += [
            f'<text x="{x + LABEL - 6}" y="{y}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{x + LABEL}" y="{y - 11}" width="{width}" height="13" fill="{colour}"/>',
            f'<text x="{x + LABEL + width + 4}" y="{y}">{count:,}</text>',
        ]
    return parts


def main() -> None:
    counts: dict[str, dict[str, int]] = {name: {} for name in WORKLOADS}
    for line in sys.stdin:
        if (row := ROW.fullmatch(line.strip())) and row[1] in counts:
            counts[row[1]][row[2]] = int(row[3])
    if not all(counts.values()):
        sys.exit(f"expected instruction counts for each of {', '.join(WORKLOADS)}")

    parts, y = ['<text x="10" y="20" font-weight="bold">Instructions per call</text>'], 45
    for pair in zip(WORKLOADS[::2], WORKLOADS[1::2], strict=True):
        for column, name in enumerate(pair):
            parts += panel(column * PANEL, y, name, counts[name])
        y += STEP * (2 + max(len(counts[name]) for name in pair))
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL}" height="{y - STEP}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *parts,
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
