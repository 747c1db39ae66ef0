"""
Time energy with helicity against the usual recipe in plain numpy and scipy, and compare their errors.

    python benchmarks/energy.py [CUBE.asdf]

Without a file, the timed cube is a 372x188x138 Low & Lou field in float32.
"""

import os
import sys
import time
import tracemalloc

import astropy.units as u
import numpy as np
from sweep import _plain

import sunnf
from sunnf.diagnostics import energy, relative_helicity
from sunnf.synthetic import LowLou

#: On one thread, processor time is the figure that other work on the machine disturbs least.
CLOCK = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter


def ours(cube):
    result = energy(cube)
    return np.array([result.free.value, relative_helicity(cube).value, result.divergence_fraction])


def recipe(cube):
    """Use a seven-point Poisson solver by cosine transforms, the trapezoid rule, and the gauge Az = 0."""
    b, grid = cube.b.value, cube.grid
    potential = _plain.six_face_potential(b, grid)
    free, share = _plain.energy(b, potential, grid)
    return np.array([free, _plain.helicity(b, potential, grid), share])


def measure(method, cube):
    """Return the best of three times, the extra memory over the cube's, and the result."""
    times = []
    for _ in range(3):
        start = CLOCK()
        result = method(cube)
        times.append(CLOCK() - start)
    tracemalloc.start()
    method(cube)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak / cube.b.nbytes, result


def low_lou(n):
    x = np.linspace(-1, 1, n) * u.Mm
    return LowLou().sample(sunnf.Grid(x, x, x - x[0]))


def main():
    if len(sys.argv) > 1:
        cube = sunnf.load(sys.argv[1])
    else:
        x, y, z = (np.arange(n) * 0.73 * u.Mm for n in (372, 188, 138))
        field = LowLou(depth=20 * u.Mm, length=60 * u.Mm).sample(sunnf.Grid(x - x.mean(), y - y.mean(), z))
        cube = field.replace(b=field.b.astype(np.float32))
    print(f"{'x'.join(map(str, cube.grid.shape[::-1]))}, {cube.b.dtype}")
    methods = {"sunnf": ours, "numpy and scipy": recipe}
    results = {name: measure(method, cube) for name, method in methods.items()}
    for name, (seconds, memory, (free, helicity, share)) in results.items():
        print(
            f"{name:16} {seconds:5.2f} s ({seconds / results['sunnf'][0]:.1f}x), {memory:.1f} cubes of memory; "
            f"free {free:.3e} erg, helicity {helicity:.3e} Mx^2, E_div/E {share:.1e}"
        )
    print("Low & Lou at 64^3: errors against the recipe, extrapolated to zero spacing from 81^3 and 161^3")
    limit, cube = (4 * recipe(low_lou(161)) - recipe(low_lou(81)))[:2] / 3, low_lou(64)
    for name, method in methods.items():
        free, helicity = method(cube)[:2] / limit - 1
        print(f"{name:16} free energy {free:+.2%}, helicity {helicity:+.2%}")


if __name__ == "__main__":
    main()
