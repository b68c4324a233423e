"""Draws csl_bench's large cases as shares of the memory limit, for CSL and for cuDNN.

Usage: plot_share_of_limit.py RESULTS.csv CHART.svg      Needs matplotlib.
"""

import csv
import math
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SMALL = 1 << 22  # Up to this many elements, launch latency decides the time.
PEERS = (("us", "CSL", "#1b6ca8", "o"), ("cudnn_us", "cuDNN", "#c05621", "x"))


def plot(results: Path, chart: Path) -> None:
    with results.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if math.prod(map(int, row["shape"].split("x"))) > SMALL]
    names = [f"{row['op']} {row['type']}" for row in rows]
    groups = sorted(set(names))

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    for index, (column, label, colour, marker) in enumerate(PEERS):
        shares = [100 * float(row["limit_us"]) / float(row[column] or "nan") for row in rows]
        places = [groups.index(name) + 0.3 * index - 0.15 for name in names]
        axes.scatter(shares, places, s=18, color=colour, marker=marker, alpha=0.8, label=label)
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.set_xlabel("Share of the memory limit (%), one mark for each shape")
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    plot(Path(sys.argv[1]), Path(sys.argv[2]))
