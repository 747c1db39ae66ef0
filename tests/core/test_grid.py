import pickle

import astropy.units as u
import numpy as np
import pytest
import sunpy.map
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sunpy.coordinates import frames, propagate_with_solar_surface

from sunnf import Grid
from sunnf.exceptions import InputError, InputTypeError, UnitError

AXIS = np.arange(4) * u.Mm


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.arange(4), "x has no unit"),
        (AXIS.value * u.deg, "x is in deg"),
        (AXIS[::-1], "does not increase"),
        ([0, 1, 3] * u.Mm, "not evenly spaced"),
        ([0, np.nan] * u.Mm, "NaN"),
        ([] * u.Mm, "1-D"),
        (np.ones((2, 2)) * u.Mm, "1-D"),
    ],
)
def test_bad_axes_are_named(x, message):
    with pytest.raises(InputError, match=message):
        Grid(x, AXIS, AXIS)


def test_axes_take_any_length_and_any_rounding():
    x = np.float32(1e5 + 47.619 * np.arange(504)) * u.km
    grid = Grid(x, AXIS, [0, 1e8, 3e8] * u.cm)
    assert_allclose(grid.spacing, (0.047619, 1), rtol=1e-5)
    assert_allclose(grid.z, [0, 1, 3] * u.Mm)
    assert grid.stretched
    assert not Grid(AXIS, AXIS, AXIS).stretched


def test_a_grid_does_not_change_with_its_input():
    x = AXIS.astype(float)
    grid = Grid(x, x, x)
    x *= 2
    assert grid == Grid(AXIS, AXIS, AXIS)
    with pytest.raises(ValueError, match="read-only"):
        grid.x[0] = 5 * u.Mm


def test_equality_and_copies(grid, center):
    placed = grid.place(center)
    placed.to_skycoord([0, 0, 0] * u.Mm)
    assert len({grid, grid.replace(), grid.replace(periodic=True), placed, pickle.loads(pickle.dumps(placed))}) == 3


def test_points_are_ordered_z_y_x(grid):
    assert_allclose(grid.points()[4, 2, 1], [-1.5, 2.5, 3.5] * u.Mm)


@pytest.mark.parametrize(("periodic", "area"), [(False, 5 * 4.5), (True, 5.5 * 5.25)])
def test_weights_integrate_a_linear_function(grid, periodic, area):
    wx, wy, wz = grid.replace(periodic=periodic).weights()
    assert wx.sum() * wy.sum() == pytest.approx(area)
    assert wz @ grid.axes[2] == pytest.approx(18)


def test_layers_at(grid):
    assert grid.layers_at(2500 * u.km) == [(3, pytest.approx(2 / 3)), (4, pytest.approx(1 / 3))]
    with pytest.raises(InputError, match="spans 0 to 6 Mm"):
        grid.layers_at(6.1 * u.Mm)
    with pytest.raises(UnitError, match="no unit"):
        grid.layers_at(2)


def test_the_top_is_found_after_rounding_to_single_precision():
    grid = Grid(AXIS, AXIS, np.float32(np.linspace(0, 100.7, 500)) * u.Mm)
    assert grid.layers_at(100.7 * u.Mm) == [(499, 1.0)]


def test_crop_includes_its_ends_and_ends_the_period(grid):
    periodic = grid.replace(periodic=True)
    part, slices = periodic.crop(x=(1000 * u.km, -1 * u.Mm), z=[0.3, 99] * u.Mm)
    assert slices == (slice(1, 6), slice(0, 7), slice(2, 7))
    assert not part.periodic
    assert periodic.crop(z=[0, 1] * u.Mm)[0].periodic
    with pytest.raises(InputError, match="No node"):
        grid.crop(y=[50, 60] * u.Mm)
    with pytest.raises(InputError, match="two values"):
        grid.crop(y=2 * u.Mm)


@given(st.integers(8, 40), st.integers(8, 40), st.integers(1, 4))
def test_rebinned_nodes_are_the_means_of_their_blocks(nx, ny, factor):
    grid = Grid(np.arange(nx) * 0.3 * u.Mm, (np.arange(ny) - 7) * u.Mm, 0 * u.Mm, periodic=True)
    coarse = grid.rebin(factor)
    assert coarse.shape == (1, ny // factor, nx // factor)
    assert coarse.periodic == (nx % factor == ny % factor == 0)
    means = grid.blocks(np.moveaxis(grid.points().value, -1, 0), factor).mean(axis=(-3, -1))
    assert_allclose(np.moveaxis(means, 0, -1), coarse.points().value, atol=1e-12)


@pytest.mark.parametrize("factor", [0, -2, 1.5, True, 4])
def test_bad_rebin_factors(grid, factor):
    with pytest.raises(InputError, match="factor"):
        grid.rebin(factor)


def test_box_points_are_where_sunpy_puts_the_pixels(sharp):
    smap, mag = sharp
    rows, columns = (np.linspace(0, n - 1, 5).astype(int) for n in mag.shape)
    points = mag.grid.points()[0, rows, columns] + [0, 0, 30] * u.Mm
    ours, theirs = mag.grid.to_skycoord(points), smap.pixel_to_world(columns * u.pix, rows * u.pix)
    assert_allclose((ours.lon - theirs.lon).wrap_at(180 * u.deg).deg, 0, atol=1e-9)
    assert_allclose(ours.lat.deg, theirs.lat.deg, atol=1e-9)
    assert_allclose(ours.radius.to_value(u.Mm), 696 + 30)
    assert abs(ours.obstime - theirs.obstime) < 1 * u.ms
    assert mag.grid.spacing == pytest.approx((0.364425, 0.364425), abs=1e-6)
    assert_allclose(mag.grid.from_skycoord(smap.reference_coordinate).value, 0, atol=1e-6)


@pytest.mark.parametrize("frame", [frames.Helioprojective, frames.HeliographicStonyhurst, frames.Heliocentric])
def test_round_trip_through_other_frames(sharp, frame):
    smap, mag = sharp
    view = {} if frame is frames.HeliographicStonyhurst else {"observer": smap.observer_coordinate}
    points = np.random.default_rng(0).uniform([-60, -30, 0], [60, 30, 100], (2, 4, 3)) * u.Mm
    coords = mag.grid.to_skycoord(points).transform_to(frame(obstime=mag.grid.placement.date, **view))
    assert_allclose(mag.grid.from_skycoord(coords), points, atol=1e-5 * u.Mm)


def test_x_is_west_and_y_is_north(grid, center):
    origin, west, north = grid.place(center).to_skycoord([[0, 0, 0], [20, 0, 0], [0, 20, 0]] * u.Mm)
    angle = np.degrees(20 / 695.7)
    assert (origin.lon.deg, origin.lat.deg) == pytest.approx((359, 25))
    assert west.lon.deg == pytest.approx(angle / np.cos(np.radians(25)) - 1, abs=1e-3)
    assert (north.lon.deg, north.lat.deg) == pytest.approx((359, 25 + angle), abs=1e-3)


@pytest.mark.parametrize("frame", ["heliographic_stonyhurst", "helioprojective"])
def test_any_frame_gives_a_place(grid, frame):
    angles = [20, 10] * (u.arcmin / 4 if frame == "helioprojective" else u.deg)
    center = SkyCoord(*angles, frame=frame, obstime="2015-06-01", observer="earth")
    assert_allclose(grid.place(center).from_skycoord(center).value, 0, atol=1e-6)


def test_coordinates_of_another_time_follow_the_surface(grid, center):
    with propagate_with_solar_surface():
        later = center.transform_to(frames.Helioprojective(obstime="2011-02-13", observer="earth"))
    assert_allclose(grid.place(center).from_skycoord(later).value, 0, atol=1e-4)


def test_no_place_is_guessed(grid, center):
    for call in (lambda: grid.to_skycoord([0, 0, 0] * u.Mm), lambda: grid.from_skycoord(center)):
        with pytest.raises(InputError, match=r"\.place\(center\)"):
            call()
    for vague in (SkyCoord(0 * u.deg, 0 * u.deg, frame="heliographic_stonyhurst", obstime="2020-01-01"), (30, 10)):
        with pytest.raises(InputError, match="an obstime and an observer"):
            grid.place(vague)


@pytest.mark.parametrize("placed", [False, True])
def test_a_map_gives_its_grid_back(grid, center, placed, tmp_path):
    grid = (grid.place(center) if placed else grid).replace(z=2 * u.Mm, periodic=True)
    grid.map(np.ones(grid.shape[1:]) * u.G, "bz", synthetic=True).save(tmp_path / "map.fits")
    smap = sunpy.map.Map(tmp_path / "map.fits")
    back = Grid.from_map(smap)
    assert_allclose(back.points(), grid.points(), atol=1e-9 * u.Mm)
    assert back.periodic
    assert smap.meta.get("nominal", False) == (back.placement is None) == (not placed)
    assert "synthetc" not in back.header()
    assert not Grid.from_map(smap.submap([1, 1] * u.pix, top_right=[5, 5] * u.pix)).periodic


@pytest.mark.parametrize(
    ("cards", "message"),
    [({"cdelt1": -0.03}, "flipped"), ({"crota2": 10.0}, "rolled"), ({"ctype1": "HGLN-CAR"}, "CEA projection")],
)
def test_other_maps_are_refused(grid, cards, message):
    with pytest.raises(InputError, match=message):
        Grid.from_map(sunpy.map.Map(np.ones(grid.shape[1:]), grid.header() | cards))


def test_coordinates_without_a_time_are_of_the_box(grid, center):
    grid = grid.place(center)
    point = [1.0, -2.0, 0.0] * u.Mm
    whole = grid.to_skycoord(point)
    view = {"obstime": whole.obstime, "observer": whole.observer}
    for frame in ("heliographic_carrington", "heliographic_stonyhurst", "helioprojective"):
        angles = SkyCoord(whole, **view).transform_to(frame).spherical
        bare = SkyCoord(angles.lon, angles.lat, frame=frame)
        assert u.allclose(grid.from_skycoord(bare), point, atol=1 * u.km)
    dated = SkyCoord(whole.lon, whole.lat, frame="heliographic_carrington", obstime=whole.obstime)
    assert u.allclose(grid.from_skycoord(dated), point, atol=1 * u.km)
    with pytest.raises(InputError, match="no observer"):
        grid.from_skycoord(SkyCoord(0 * u.arcsec, 0 * u.arcsec, frame="helioprojective", obstime="2011-02-13"))
    with pytest.raises(InputError, match="'icrs'"):
        grid.from_skycoord(SkyCoord(whole.lon, whole.lat))
    with pytest.raises(InputTypeError, match="expected a SkyCoord"):
        grid.from_skycoord(point)


def test_points_may_be_rows_of_quantities(grid, center):
    grid = grid.place(center)
    rows = grid.to_skycoord([(1 * u.Mm, 2000 * u.km, 0 * u.Mm), (0 * u.Mm, 0 * u.Mm, 3 * u.Mm)])
    assert u.allclose(grid.from_skycoord(rows), [[1, 2, 0], [0, 0, 3]] * u.Mm, atol=1 * u.m)
    with pytest.raises(UnitError, match="y is a SkyCoord"):
        grid.crop(y=center)
