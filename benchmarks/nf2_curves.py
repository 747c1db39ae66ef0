"""
Draw the figures of the manual: error against time, and NF2's two controls.

    python benchmarks/nf2_curves.py convergence controls
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
from nf2_cases import CASES, sharp

import sunnf
from sunnf.extrapolate.nf2 import solver

FOLDER = Path(__file__).parents[1] / "docs" / "performance"


def solve(case, **options):
    start = time.process_time()
    cube = sunnf.NF2(**options).extrapolate(case.magnetogram, grid=case.grid, sides=case.sides)
    figures = {"time": time.process_time() - start} | case.score(cube)
    print(options, {name: float(f"{value:.3g}") for name, value in figures.items()}, flush=True)
    return figures


def column(runs, name):
    return [run[name] for run in runs]


def convergence():
    case = CASES["case-1"]()
    curves = {"default": [solve(case, effort=effort) for effort in (0.05, 0.1, 0.2, 0.4, 1)]}
    # The preset's own batches are for a GPU; with the default's it gets 20 times the steps in the same time.
    recipe, batch = solver.choose_recipe, sunnf.NF2().recipe(64 * 64).batch
    with patch.object(solver, "choose_recipe", lambda *a, **k: replace(recipe(*a, **k), batch=batch)):
        curves["8x256, Adam"] = [solve(case, preset="siren-8x256", steps=steps) for steps in (200, 600, 1800)]
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for label, runs in curves.items():
        ax.loglog(column(runs, "time"), column(runs, "E_n"), "o-", label=label)
    ax.set(xlabel="processor time [s]", ylabel="$E_n$", title="Low & Lou, six faces given (synthetic)")
    ax.set_xticks([2, 5, 10, 20, 50], labels=["2", "5", "10", "20", "50"])
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.legend()
    return figure


def controls():
    case = sharp("sharp-377", 100, rebin=2)
    efforts = {value: solve(case, effort=value) for value in (0.05, 0.1, 0.3, 1)}
    fidelities = {v: efforts[0.3] if v == 1 else solve(case, effort=0.3, fidelity=v) for v in (0.3, 1, 3, 10)}
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    panels = (
        (efforts, "time", "processor time [s]", "effort"),
        (fidelities, "misfit", "boundary misfit", "fidelity, at an effort of 0.3"),
    )
    for ax, (runs, across, label, title) in zip(axes, panels, strict=True):
        ax.plot(column(runs.values(), across), column(runs.values(), "theta_J"), "o-")
        for value, run in runs.items():
            text = f"{value:g} (E/E$_p$ {run['E/E_pot']:.2f})"
            ax.annotate(text, (run[across], run["theta_J"]), xytext=(6, 3), textcoords="offset points", fontsize=8)
        ax.margins(0.25, 0.1)
        ax.set(xlabel=label, ylabel=r"$\theta_J$ above 2 Mm [deg]", title=f"NOAA 11158: {title}")
    return figure


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (convergence, controls)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", nargs="+", choices=jobs)
    sunnf.NF2(steps=2).fit(CASES["case-1"]().magnetogram, grid=CASES["case-1"]().grid)  # imports and compiles
    for name in parser.parse_args().figures:
        jobs[name]().savefig(FOLDER / f"nf2-{name}.png", dpi=100)
