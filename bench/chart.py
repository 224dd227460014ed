"""Draw hookhost's share of the best rival in each column as SVG: chart.py WORK > docs/performance.svg"""

import json
import sys
from pathlib import Path

from report import COLUMNS, share

LEFT, SCALE, ROW, TOP = 210, 420, 34, 44


def bar(top, heading, measured, goal):
    colour = "#2f7d4f" if round(measured, 2) <= goal else "#c26a1d"
    end, mark = LEFT + measured * SCALE, LEFT + goal * SCALE
    return (
        f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{heading}</text>'
        f'<rect x="{LEFT}" y="{top}" width="{SCALE}" height="20" fill="#e4e4e4"/>'
        f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="20" fill="{colour}"/>'
        f'<path d="M{mark:.0f} {top - 4}v28" stroke="#000" stroke-width="2"/>'
        f'<text x="{max(end, mark) + 8:.0f}" y="{top + 15}">{measured:.2f}</text>'
    )


def chart(results):
    rows = [
        (heading.rpartition(",")[0], measured, goal)
        for heading, (scenario, measure, goal) in COLUMNS.items()
        for peer in ["hookhost-sdk" if scenario == "concurrent" else "hookhost"]
        if goal and (measured := share(results, peer, scenario, measure))
    ]
    width, height = LEFT + SCALE + 20, TOP + ROW * len(rows)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
            'font-size="14"><rect width="100%" height="100%" fill="#fff"/>',
            f'<text x="{LEFT}" y="24">Share of the best rival. Less is better, and the line is the goal.</text>',
            *(bar(TOP + ROW * number, *row) for number, row in enumerate(rows)),
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(chart([json.loads(line) for line in Path(sys.argv[1], "results.jsonl").read_text().splitlines()]))
