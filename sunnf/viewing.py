"""How an observer sees a patch of the surface."""

import warnings

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord

from sunnf.exceptions import InputError, ValidityWarning
from sunnf.grid import Grid

__all__ = ["View"]

#: Pixels nearer the limb than this cosine of the viewing angle (84 degrees) count as missing.
MIN_MU = 0.1


class View:
    """The nodes of a placed, one-layer grid, as an observer sees them."""

    def __init__(self, grid: Grid, observer: SkyCoord) -> None:
        #: The nodes on the Sun.
        self.coords = grid.to_skycoord(grid.points()[0])
        observer = observer.transform_to(grid.require_placement().frame)
        self._lon = (self.coords.lon - observer.lon).to_value(u.rad)
        self._lat, self._b0 = self.coords.lat.to_value(u.rad), observer.lat.to_value(u.rad)
        facing = np.sin(self._lat) * np.sin(self._b0) + np.cos(self._lat) * np.cos(self._b0) * np.cos(self._lon)
        ratio = (grid.require_placement().radius / observer.radius).to_value(u.one)
        mu = (facing - ratio) / np.sqrt(1 - 2 * ratio * facing + ratio**2)
        if not (mu >= MIN_MU).any():
            raise InputError("The patch is at or beyond the limb, where its observer cannot see it. Choose another.")
        #: The cosine of the angle between the vertical and the line of sight; NaN at and beyond the limb.
        self.mu = np.where(mu >= MIN_MU, mu, np.nan)

    def radial(self, line_of_sight: np.ndarray) -> np.ndarray:
        """Return the radial field that has a given line-of-sight component."""
        if (typical := np.nanmedian(self.mu)) < 0.5:
            warnings.warn(
                f"The patch is {np.degrees(np.arccos(typical)):.0f} degrees from disk centre, where the line-of-sight "
                "field says little about the radial one. Use vector data, or a time when it is within 60 degrees.",
                ValidityWarning,
                stacklevel=5,
            )
        return line_of_sight / self.mu

    def local(self, west: np.ndarray, north: np.ndarray, toward: np.ndarray) -> np.ndarray:
        """
        Return the local westward, northward and upward components of a vector that is given on the sky.

        As in the SHARP pipeline, the axes of the sky are those of disk centre.
        """
        polar = north * np.cos(self._b0) + toward * np.sin(self._b0)
        equatorial = toward * np.cos(self._b0) - north * np.sin(self._b0)
        bx = west * np.cos(self._lon) - equatorial * np.sin(self._lon)
        outward = west * np.sin(self._lon) + equatorial * np.cos(self._lon)
        sin, cos = np.sin(self._lat), np.cos(self._lat)
        return np.where(np.isnan(self.mu), np.nan, [bx, polar * cos - outward * sin, polar * sin + outward * cos])
