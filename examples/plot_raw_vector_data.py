"""
From a telescope's angles to a magnetogram
==========================================

An inversion gives the field's strength, inclination and azimuth on the CCD's pixels. `sunnf.read_magnetogram` turns
them into local components on a CEA patch.

The angles here are always synthetic, so that the answer is known. They show NOAA 11158 if the sample ``sharp-377`` is
in the cache, and otherwise an analytic field, placed 45 degrees west of the central meridian.
"""

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
from astropy.coordinates import SkyCoord
from sunpy.coordinates import HeliographicCarrington, sun

import sunnf
from sunnf.synthetic import LowLou, observe

if sample := sunnf.find_sample("sharp-377"):
    region, name = sunnf.read_magnetogram(sample).crop([-70, 90] * u.Mm, [-35, 60] * u.Mm), "NOAA 11158"
else:
    source = LowLou(depth=21 * u.Mm, length=70 * u.Mm, strength=10 * u.G)
    region, name = source.magnetogram(np.linspace(-80, 80, 321) * u.Mm, np.linspace(-47, 47, 189) * u.Mm), "Low & Lou"

date = "2011-02-17"
center = SkyCoord(sun.L0(date) + 45 * u.deg, -20 * u.deg, frame=HeliographicCarrington, obstime=date, observer="earth")
images = observe(region.place(center))

# %%
# Read the three images. With files from HMI or PHI, the folder and a centre are enough: their conventions are known.

mag = sunnf.read_magnetogram(images, center=center, size=[155, 90] * u.Mm, azimuth="+y ccw")
print(mag)

# %%
# This far from disk centre the image is foreshortened, and the line-of-sight field shows false polarities on the
# limbward side of each spot. The vertical component on the CEA patch has neither.

figure, axes = plt.subplots(2, 3, figsize=(13, 5.6), layout="constrained", height_ratios=(1.4, 1))
for ax, (segment, image), colors in zip(axes[0], images.items(), ("viridis", "RdBu", "twilight"), strict=True):
    shown = ax.imshow(image.data, origin="lower", cmap=colors, interpolation="nearest")
    ax.set(title=segment.capitalize(), xlabel="CCD column", ylabel="CCD row")
    figure.colorbar(shown, label=str(image.unit), shrink=0.8)
limit = np.nanpercentile(np.abs(mag.b.value), 99.5)
for ax, component, title in zip(axes[1], mag.b.value, ("$B_x$, west", "$B_y$, north", "$B_z$, up"), strict=True):
    shown = ax.pcolormesh(mag.grid.x.value, mag.grid.y.value, component, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set(title=title, xlabel="x (Mm)", ylabel="y (Mm)", aspect="equal")
    figure.colorbar(shown, label="G", shrink=0.8)
figure.suptitle(f"A synthetic observation of {name}, and the magnetogram read from it")
plt.show()
