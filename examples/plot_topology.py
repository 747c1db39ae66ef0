"""
Separatrices, nulls and the height of instability
=================================================

The skeleton of the potential field of NOAA 11158. ``sunnf fetch sharp-377`` gets the data; without it, a synthetic
bipole with a parasitic polarity stands in.
"""

import os

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np

import sunnf
from sunnf import diagnostics, visualization
from sunnf.fieldlines import vertical_cut

quick = os.environ.get("SUNNF_QUICK") == "1"
sharp = sunnf.find_sample("sharp-377")
if sharp:
    mag = sunnf.read_magnetogram(sharp).rebin(4 if quick else 2)
else:
    x, y, moment = np.arange(-80, 81) * u.Mm, np.arange(-45, 46) * u.Mm, 1e6 * u.G * u.Mm**3
    bipole = sunnf.synthetic.Dipole([0, 0, -35] * u.Mm, [50, 0, 0] * moment).magnetogram(x, y)
    parasite = sunnf.synthetic.Dipole([-28, 0, -8] * u.Mm, [0, 0, 0.8] * moment).magnetogram(x, y)
    mag = bipole.replace(b=bipole.b + parasite.b)
cube = sunnf.Potential().extrapolate(mag, height=80 * u.Mm)
mark = " (synthetic)" if cube.provenance.get("synthetic") else ""

# %%
# Ridges of high Q divide the flux systems. Cutting off the lowest layers leaves out the noise of the weak pixels.

corona = cube.crop(z=[2, 80] * u.Mm)
maps = [
    cube.map("bz"),
    diagnostics.squashing_factor(corona, refine=2, perpendicular=True),
    diagnostics.connectivity(corona),
    diagnostics.critical_height(cube),
]
figure, axes = plt.subplots(2, 2, figsize=(13, 6.5), layout="constrained")
for ax, smap in zip(axes.flat, maps, strict=True):
    visualization.plot_map(smap, ax=ax)

# %%
# The highest null point. Lines from a small ball around it run along its fan and its spine, and a
# vertical cut along the dashed line shows the separatrices that meet there.

nulls = diagnostics.null_points(cube)
print(f"{len(nulls)} null points{mark}")
null = u.Quantity([nulls[axis][-1] for axis in "xyz"])
reach = max(3 * null[2], 10 * cube.grid.dx)
lines = sunnf.trace(cube, null + np.random.default_rng(0).normal(size=(80, 3)) * null[2] / 20, interpolation="cubic")
start, stop = null[:2] - [1, 0] * reach, null[:2] + [1, 0] * reach
cut = vertical_cut(cube.grid, start, stop, top=reach, spacing=reach / (60 if quick else 200))
q = diagnostics.squashing_factor(cube, cut, perpendicular=True)

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 4), layout="constrained")
visualization.plot_lines(lines, cube, ax=left)
x, y, half = null[0].value, null[1].value, 2 * reach.value
left.set(xlim=(x - half, x + half), ylim=(y - 0.6 * half, y + 0.6 * half))
left.plot([start[0].value, stop[0].value], [y, y], "c--", linewidth=1)
image = right.pcolormesh(cut[..., 0].value, cut[..., 2].value, q.value, norm="log", vmin=2, vmax=1e4, cmap="magma")
right.plot(null[0].value, null[2].value, "co", fillstyle="none", markersize=12)
right.set(xlabel="x [Mm]", ylabel="z [Mm]", aspect=1, title=f"A {nulls['type'][-1]} null at y = {null[1]:.1f}{mark}")
figure.colorbar(image, label="Perpendicular squashing factor", shrink=0.8)
plt.show()
