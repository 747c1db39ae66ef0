"""
The whole Sun
=============

From a synoptic map to coronal holes, open flux and field lines. The map is GONG's of 2018-11-06 if
``sunnf fetch synoptic`` has been run, and otherwise a synthetic one.
"""

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np

import sunnf
from sunnf import diagnostics, visualization

folder = sunnf.find_sample("synoptic")
synoptic = sunnf.read_synoptic(folder / "mrzqs*") if folder else sunnf.synthetic.synoptic_map()
shell = sunnf.Potential().extrapolate(synoptic, outer_radius=2.5 * u.R_sun)
print(shell)

# %%
# The open field is where coronal holes are expected. The line on the source surface is the base of the heliospheric
# current sheet.

visualization.report(shell)

# %%
# On the source surface, arcs of high Q part the flux of different coronal holes.

q = diagnostics.squashing_factor(shell, height=1.49 * u.R_sun)
figure = plt.figure(figsize=(10, 4.5))
ax = visualization.plot_map(q, ax=figure.add_subplot(projection=q), vmax=1e3)
ax.set(aspect="auto")

# %%
# The source surface is a choice, and the open flux depends on it.

radii = np.array([1.5, 2, 2.5, 3, 3.5]) * u.R_sun
coarse = synoptic.rebin(3)
shells = [sunnf.Potential().extrapolate(coarse, outer_radius=radius) for radius in radii]

figure = plt.figure(figsize=(12, 4))
ax = figure.add_axes((0.06, 0.15, 0.3, 0.75))
ax.plot(radii.value, [each.open_flux().to_value(u.Mx) for each in shells], marker="o")
ax.set(xlabel="Source surface [solar radii]", ylabel="Open flux [Mx]", title="GONG" if folder else "Synthetic")
holes = diagnostics.open_field(shells[0])
ax = visualization.plot_map(holes, ax=figure.add_axes((0.45, 0.15, 0.48, 0.75), projection=holes))
ax.set(
    aspect="auto", title="Open field, with the source surface at 1.5 solar radii" + ("" if folder else " (synthetic)")
)
plt.show()
