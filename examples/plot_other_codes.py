"""
Another code's cube, and export
===============================

Read a GX Simulator box, judge it, and write it for ParaView and as FITS. ``sunnf fetch gx-box-12470`` gets the box;
without it, a synthetic Low & Lou field stands in.
"""

import tempfile
from pathlib import Path

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
import sunpy.map

import sunnf
from sunnf import visualization

if folder := sunnf.find_sample("gx-box-12470"):
    cube = sunnf.read_gx_box(folder)
else:
    x = np.linspace(-30, 30, 48) * u.Mm
    cube = sunnf.synthetic.LowLou(depth=9 * u.Mm, length=30 * u.Mm).sample(sunnf.Grid(x, x, x - x[0]))

# %%
# Every diagnostic works on any cube. In the GX box the free energy is smaller than the energy due to divergence, so
# even its sign means nothing.

visualization.report(cube)

# %%
# The suffix chooses the format. SunPy opens the FITS file.

lines = sunnf.trace(cube, sunnf.fieldlines.flux_seeds(cube, 150))
with tempfile.TemporaryDirectory() as output:
    sunnf.export(cube, Path(output, "cube.vtr"), quantities=["current"])
    sunnf.export(lines, Path(output, "lines.vtp"))
    sunnf.export(cube, Path(output, "cube.fits"))
    bottom = sunpy.map.Map(Path(output, "cube.fits"), hdus=0, memmap=False)
visualization.plot_lines(lines, bottom, color=lines.apex, label="apex")
plt.show()
