"""
Currents and angles
===================

Electric current and magnetic shear in a vector magnetogram, and the direction of the field above it.
``sunnf fetch sharp-377`` gets NOAA 11158; without it, a synthetic region stands in.
"""

import astropy.units as u
import matplotlib.pyplot as plt

import sunnf
from sunnf import diagnostics, visualization

sharp = sunnf.find_sample("sharp-377")
mag = sunnf.read_magnetogram(sharp).rebin(2) if sharp else sunnf.synthetic.active_region()

# %%
# Ribbons of current flank the main inversion line, where the field is turned far from the potential one. In weak field
# the angles are noise, so they are masked.

shear = diagnostics.shear(mag, horizontal=True)
shear.data[abs(mag.b.value).max(axis=0) < 200] = float("nan")
figure, axes = plt.subplots(2, 2, figsize=(12, 7), layout="constrained")
for ax, name in zip(axes.flat, ("bz", "horizontal", "jz"), strict=False):
    visualization.plot_slice(mag, name, ax=ax)
visualization.plot_map(shear, ax=axes[1, 1], cmap="RdBu_r", vmin=-90, vmax=90)
if sharp:
    plt.setp(axes, xlim=(-75, 75), ylim=(-40, 55))

# %%
# A vertical cut and profiles of a linear force-free field. The potential field is the reference, and gives the mask.

cube = sunnf.LinearForceFree(0.008 / u.Mm).extrapolate(mag, height=50 * u.Mm)
potential = sunnf.Potential().extrapolate(mag, grid=cube.grid)
figure, axes = plt.subplot_mosaic("ab;cd", figsize=(12, 6), width_ratios=[1.4, 1], layout="constrained")
visualization.plot_cut(cube.crop(x=[-70, 70] * u.Mm), "inclination", y=0 * u.Mm, ax=axes["a"])
visualization.plot_profile(cube, diagnostics.angle_between(cube, potential), ax=axes["c"])
axes["c"].set_ylabel("Angle to the potential field [deg]")
visualization.plot_angle_profiles(cube, potential, axes=[axes["b"], axes["d"]])
plt.show()
