"""Synthetic inputs of each size, made once and kept in a scratch folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

#: For each size, (ny, nx) of a magnetogram and (nz, ny, nx) of a cube. "usual" is a SHARP of a large active region, and
#: the cube above it after rebinning by 2. "large" has ten times as much. "bifrost" is periodic and stretched in z.
SHAPES = {
    "small": ((67, 101), (41, 67, 101)),
    "usual": ((379, 743), (139, 187, 371)),
    "large": ((1199, 2351), (299, 403, 801)),
    "bifrost": ((504, 504), (496, 504, 504)),
}


@dataclass
class Inputs:
    """The inputs of one size. Each is read or made when it is first asked for."""

    size: str
    folder: Path
    #: Whether any file had to be written.
    made: bool = False

    def kept(self, name, make):
        """Return the path of a file or folder that ``make(path)`` writes, unless it is there from an earlier case."""
        path = self.folder / self.size / name
        if not path.exists():
            unfinished = path.parent / "unfinished" / name
            unfinished.parent.mkdir(parents=True, exist_ok=True)
            make(unfinished)
            unfinished.rename(path)
            self.made = True
        return path

    @cached_property
    def magnetogram(self):
        """A vector magnetogram with noise, errors and a place on the Sun."""
        return self.region(SHAPES[self.size][0])

    @cached_property
    def cube(self):
        """A float32 linear force-free field. It is a fresh object, with no figure cached."""
        import sunnf

        return sunnf.load(self.cube_path).replace()

    @property
    def cube_path(self):
        return self.kept("cube.asdf", lambda path: self._make_cube().save(path))

    def region(self, shape):
        import sunnf

        name = f"magnetogram-{shape[1]}.asdf"
        return sunnf.load(self.kept(name, lambda path: sunnf.synthetic.active_region(shape).save(path)))

    def _make_cube(self):
        import astropy.units as u
        import numpy as np

        import sunnf

        nz, ny, nx = SHAPES[self.size][1]
        boundary = self.region((ny, nx))
        z = np.arange(nz) * boundary.grid.dx
        if self.size == "bifrost":
            boundary = boundary.replace(grid=boundary.grid.replace(periodic=True, placement=None))
            z = z[-1] * np.sinh(np.linspace(0, 2, nz)) / np.sinh(2)
        return sunnf.LinearForceFree(0.01 / u.Mm).extrapolate(boundary, grid=boundary.grid.replace(z=z))
