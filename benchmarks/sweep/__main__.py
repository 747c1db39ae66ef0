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


def write_table(path, results, sizes):
    with path.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["Feature", "First call", *(size.capitalize() for size in sizes)])
        for name, by_size in results.items():
            first = "" if CASES[name].is_command else seconds(next(iter(by_size.values()))["first"])
            table.writerow([f"``{name}``", first, *(summary(by_size[s]) if s in by_size else "" for s in sizes)])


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

    results = {}
    for name, declared in CASES.items():
        for size in (size for size in args.size if size in declared.sizes and re.search(args.pattern, name)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                figures = child.submit(measure, name, Inputs(size, args.inputs.resolve())).result()
            results.setdefault(name, {})[size] = figures
            line = f"{name:36} {size:8} {summary(figures):26} first {seconds(figures['first']):8}"
            if "plain" in figures:
                line += f" plain {seconds(figures['plain'])}, {memory(figures['plain_peak'])}"
            print(line, flush=True)
            if args.table:
                write_table(args.table, results, args.size)


main()
