"""One feature's result, given to another."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord

import sunnf
from sunnf import diagnostics
from sunnf.cli import main

FIELD = Path(__file__).parents[1] / "frozen" / "neural_field-1.asdf"


def placed(longitude, half=10, time="2011-02-15T00:00"):
    """A dipole below longitude 35 on the equator, in a box that is centred on any longitude."""
    axis = np.linspace(-half, half, 4 * half + 1) * u.Mm
    center = SkyCoord(longitude * u.deg, 0 * u.deg, frame="heliographic_carrington", obstime=time, observer="earth")
    source = [np.radians(35 - longitude) * 695.7, 0, -10] * u.Mm
    return sunnf.synthetic.Dipole(source).sample(sunnf.Grid(axis, axis, [0, 1, 3, 8] * u.Mm)).place(center)


def test_fields_that_are_centred_on_different_places_are_aligned():
    cube, wide = placed(35), placed(36, half=25)
    unplaced = wide.replace(grid=wide.grid.replace(placement=None))
    assert diagnostics.compare(cube, wide).e_n < 0.005 < 0.5 < diagnostics.compare(cube, unplaced).e_n
    assert diagnostics.angle_between(cube, wide).max() < 0.3 * u.deg
    assert diagnostics.angle_between(cube, wide, 2 * u.Mm).data.max() < 0.3
    assert diagnostics.angle_profiles(cube, wide, threshold=0)["angle"].max() < 0.1 * u.deg
    assert diagnostics.compare(cube, placed(35, time="2011-02-15T06:00")).e_n == 0


def test_lines_and_grids_that_are_centred_on_another_place_are_aligned():
    cube, wide = placed(35), placed(36, half=25)
    lines = sunnf.trace(cube, [[-3, 1, 2], [2, -2, 1]] * u.Mm)
    assert u.allclose(lines.sample(wide, "strength"), lines.sample(cube, "strength"), rtol=0.01)
    part, _ = cube.grid.crop(x=[-3, -2] * u.Mm, y=[0, 1] * u.Mm, z=[1, 1] * u.Mm)
    assert u.allclose(diagnostics.line_length(wide, part), diagnostics.line_length(cube, part), rtol=0.01)
    with pytest.raises(sunnf.SunnfError, match="another grid"):
        diagnostics.decay_index(cube, potential=placed(36))


@pytest.mark.parametrize("name", ["compare", "angle_between", "angle_profiles"])
def test_a_field_that_covers_another_place_is_refused(name):
    with pytest.raises(sunnf.SunnfError, match="both cover"):
        getattr(diagnostics, name)(placed(35), placed(36))


@pytest.mark.parametrize("name", ["quality", "energy", "relative_helicity", "decay_index", "angle_profiles", "shear"])
def test_a_neural_field_is_to_be_sampled(name):
    with pytest.raises(sunnf.SunnfError, match=r"got a NeuralField.* sample\(\)"):
        getattr(diagnostics, name)(sunnf.load(FIELD))


def test_a_neural_field_serves_as_a_reference():
    field = sunnf.load(FIELD)
    assert diagnostics.compare(field.sample(), field).e_m < 1e-5


def test_commands_sample_a_saved_neural_field(tmp_path):
    assert main(["export", str(FIELD), "-o", str(tmp_path / "field.npz")]) == 0
    with np.load(tmp_path / "field.npz") as saved:
        np.testing.assert_array_equal(saved["b"], sunnf.load(FIELD).sample().b.value)
    assert main(["report", str(FIELD), "-o", str(tmp_path / "field.png")]) == 0
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")
