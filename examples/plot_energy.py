"""
Free energy and helicity
========================

Twist a field more and more, and see where its free energy lies. The region is synthetic.
"""

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np

import sunnf
from sunnf import diagnostics, visualization

mag = sunnf.synthetic.active_region()
alphas = np.linspace(-0.9, 0.9, 7) * np.pi / (max(mag.shape) * mag.grid.dx)
cubes = [sunnf.LinearForceFree(alpha).extrapolate(mag, height=60 * u.Mm) for alpha in alphas]
energies = [diagnostics.energy(cube) for cube in cubes]
helicities = u.Quantity([diagnostics.relative_helicity(cube) for cube in cubes])

# %%
# The free energy is least for the potential field, and the helicity has the sign of alpha. The energy that is due
# to numerical divergence says how far to trust the first.

figure, axes = plt.subplot_mosaic("ac;bc", figsize=(12, 5), width_ratios=[1, 1.6], layout="constrained")
free, spurious = (np.array([getattr(e, name).value for e in energies]) for name in ("free", "divergence"))
axes["a"].plot(alphas.value, free, marker="o", label="free")
axes["a"].plot(alphas.value, spurious, linestyle="--", label="due to divergence")
axes["a"].legend()
axes["a"].set(ylabel="Energy [erg]", title="Linear force-free fields (synthetic)")
axes["b"].plot(alphas.value, helicities.value, marker="o")
axes["b"].set(xlabel=r"$\alpha$ [Mm$^{-1}$]", ylabel="Relative helicity [Mx$^2$]")
visualization.plot_map(diagnostics.free_energy_map(cubes[-1]), ax=axes["c"])
plt.show()
