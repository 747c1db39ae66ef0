"""
Time every feature, in Python and through the command, each in a process of its own.

    python benchmarks/sweep [PATTERN] [--size small usual large bifrost] [--table FILE]
"""

import argparse
import csv
import importlib
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from _harness import CASES, measure
from _inputs import SHAPES, Inputs


def seconds(value):
    return f"{1e3 * value:.2g} ms" if value < 0.0995 else f"{value:.2f} s" if value < 9.995 else f"{value:.0f} s"


def memory(value):
    return f"{max(value, 0) / 1e6:.0f} MB" if value < 0.9995e9 else f"{value / 1e9:.1f} GB"


def summary(figures):
    ratio = f", {figures['plain'] / figures['seconds']:.1f}x" if "plain" in figures else ""
    return f"{seconds(figures['seconds'])}, {memory(figures['peak'])}{ratio}"


def update_table(path, name, cells):
    """Set some cells of a feature's row. Other rows stay, so that a few features can be measured again."""
    rows = {row["Feature"]: row for row in csv.DictReader(path.read_text().splitlines())} if path.exists() else {}
    rows.setdefault(f"``{name}``", {"Feature": f"``{name}``"}).update(cells)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, ["Feature", "First call", *map(str.capitalize, SHAPES)], lineterminator="\n")
        table.writeheader()
        table.writerows(rows[f"``{known}``"] for known in CASES if f"``{known}``" in rows)


def measure_alone(name, inputs):
    """Measure in a new process; in another if the first had to make inputs, and so has paid for imports already."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(measure, name, inputs).result() or measure_alone(name, inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that chooses cases by name")
    parser.add_argument("--size", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--table", type=Path, help="a CSV file for the manual's table")
    parser.add_argument(
        "--inputs", type=Path, default=Path(tempfile.gettempdir(), "sunnf-sweep"), help="kept for reuse"
    )
    args = parser.parse_args()
    os.environ["MPLBACKEND"] = "agg"
    args.inputs.mkdir(exist_ok=True)
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        importlib.import_module(path.stem)

    for name, declared in CASES.items():
        for size in (size for size in args.size if size in declared.sizes and re.search(args.pattern, name)):
            figures = measure_alone(name, Inputs(size, args.inputs.resolve()))
            line = f"{name:36} {size:8} {summary(figures):26} first {seconds(figures['first']):8}"
            if "plain" in figures:
                line += f" plain {seconds(figures['plain'])}, {memory(figures['plain_peak'])}"
            print(line, flush=True)
            if args.table:
                first = {"First call": seconds(figures["first"])} if size == "small" and not declared.is_command else {}
                update_table(args.table, name, first | {size.capitalize(): summary(figures)})


main()
