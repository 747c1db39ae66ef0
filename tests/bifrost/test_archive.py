import gzip
import json
import shutil
import tracemalloc

import astropy.units as u
import numpy as np
import pytest
import xxhash
from astropy.io import fits
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sunnf
from sunnf.exceptions import FileFormatError, InputError, MissingFileError, OutputExistsError
from sunnf.io.bifrost import write_snapshot


@pytest.fixture
def folder(tmp_path, archive):
    return archive.write(tmp_path / "run [é] 1")


def test_values_grid_and_times(folder, archive):
    run = sunnf.read_bifrost(folder)
    assert (run.name, run.snapshots, len(run)) == ("en024048_hion", [385, 386], 2)
    assert (run.times == [3850, 3857] * u.s).all()
    assert "synthetic" not in run.provenance
    cube = run.cube(386)
    assert (cube.b.dtype, cube.elapsed, cube.grid.periodic) == (np.float32, 3857 * u.s, True)
    assert_allclose(cube.b.to_value(u.G), archive.cube(386), rtol=1e-6)
    assert_allclose(cube.grid.z.to_value(u.Mm), archive.heights)
    assert_allclose(cube.grid.y.to_value(u.Mm), 0.047619 * np.arange(6))


def test_range_stride_rebin_and_magnetogram(folder, archive):
    run, whole = sunnf.read_bifrost(folder), archive.cube(385)
    cube = run.cube(385, height=(0 * u.Mm, 3400 * u.km), stride=2, rebin=2)
    assert_allclose(cube.b.value, whole[:, 3:8:2].reshape(3, 3, 3, 2, 5, 2).mean(axis=(3, 5)), rtol=1e-5)
    assert_allclose(cube.grid.z.value, archive.heights[3:8:2])
    assert cube.grid.periodic
    assert not run.cube(385, rebin=3).grid.periodic
    magnetogram = run.magnetogram(385)
    assert magnetogram.height.value == pytest.approx(0.05)
    assert (magnetogram.bz.unit, magnetogram.bz.meta["elapsed"]) == (u.G, 3850)
    assert_allclose(magnetogram.by.data, whole[1, 3], rtol=1e-6)
    assert run.magnetogram(385, 2 * u.Mm).height.value == pytest.approx(2.1)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(0, 8), min_size=1), st.sampled_from([1, 2, 3]))
def test_any_layers_are_those_of_the_whole(folder, layers, rebin):
    run, layers = sunnf.read_bifrost(folder), sorted(layers)
    assert_allclose(run.layers(385, layers, rebin).b, run.cube(385).rebin(rebin).b[:, layers], rtol=1e-6)


def test_real_header_of_a_two_dimensional_run(tmp_path, data):
    cards = json.loads(data("bifrost-fits/BIFROST_en096014_gol_bz_325.header.json").read_text())
    del cards["COMMENT"]
    heights = cards["CRVAL3"] + np.cumsum(np.linspace(0, cards["CDELT3"], 12))
    for component in ("bx", "by", "bz"):
        field = fits.PrimaryHDU(
            np.full((12, 1, cards["NAXIS1"]), 0.01, "f4"), fits.Header(cards | {"BTYPE": component})
        )
        fits.HDUList([field, fits.ImageHDU(heights)]).writeto(tmp_path / f"BIFROST_en096014_gol_{component}_325.fits")
    cube = sunnf.read_bifrost(tmp_path).cube(325, rebin=2)
    assert (cube.grid.shape, cube.elapsed) == ((12, 1, 3465), 1210 * u.s)
    assert cube.grid.dx.value == pytest.approx(2 * 0.0138918)
    assert_allclose(cube.b.value, 100, rtol=1e-6)


def packed(path, hdus):
    hdus.writeto(path.with_suffix(".fits.gz"))


def tiled(path, hdus):
    field = fits.CompImageHDU(hdus[0].data, hdus[0].header, compression_type="GZIP_1", quantize_level=0)
    fits.HDUList([fits.PrimaryHDU(), field, hdus[1]]).writeto(path)


def upper_case(path, hdus):
    hdus.writeto(path.with_name(path.stem.upper() + ".FTS"))


def renamed(path, hdus):
    hdus.writeto(path.with_name(path.stem[::-1] + " (1).fits"))


def in_gauss(path, hdus):
    hdus[0].data, hdus[0].header["BUNIT"] = hdus[0].data.astype("f8") * 1e4, "G"
    hdus.writeto(path)


def no_unit(path, hdus):
    del hdus[0].header["BUNIT"]
    hdus.writeto(path)


def binary_table(path, hdus):
    hdus[1] = fits.BinTableHDU.from_columns([fits.Column("z", "E", array=hdus[1].data)])
    hdus.writeto(path)


def in_kilometres(path, hdus):
    hdus[1] = fits.ImageHDU(1000 * hdus[1].data.astype("f8"), fits.Header({"BUNIT": "km"}))
    hdus[0].header.update(CUNIT1="km", CDELT1=47.619, CUNIT2="mm")
    hdus.writeto(path)


def mirrored(path, hdus):
    hdus[0].data = hdus[0].data[..., ::-1]
    hdus[0].header.update(CDELT1=-0.047619, CRPIX1=10)
    hdus.writeto(path)


def half_turned(path, hdus):
    hdus[0].data = hdus[0].data[:, ::-1, ::-1]
    hdus[0].header.update(CROTA2=180.0, CRPIX1=10, CRPIX2=6)
    hdus.writeto(path)


def in_integers(path, hdus):
    field = fits.CompImageHDU(
        np.rint(hdus[0].data.astype("f8") * 1e9).astype("i4"), hdus[0].header, tile_shape=(2, 6, 4)
    )
    field.header["BSCALE"] = 1e-9
    fits.HDUList([fits.PrimaryHDU(), field, hdus[1]]).writeto(path.with_suffix(".fits.fz"))


def linked(path, hdus):
    hdus.writeto(store := path.with_name(f".{path.stem}"))
    path.symlink_to(store)


def muram(path, hdus):
    hdus.writeto(path.with_name(path.name.replace("BIFROST", "MURaM")))


def with_copies_and_strays(path, hdus):
    hdus.writeto(path)
    shutil.copy(path, path.with_name(f"{path.stem} copy.fits"))
    path.with_suffix(".fits.gz").write_bytes(gzip.compress(path.read_bytes()))
    for stray in (f"._{path.name}", "BIFROST_en024048_hion_lgtg_999.fits", "notes.fits", "run.idl"):
        path.with_name(stray).write_text("stray")
    path.chmod(0o444)


@pytest.mark.parametrize(
    "save",
    [
        *(packed, tiled, upper_case, renamed, in_gauss, no_unit, binary_table, muram, with_copies_and_strays),
        *(in_kilometres, mirrored, half_turned, in_integers, linked),
    ],
)
def test_files_as_people_have_them(tmp_path, archive, save):
    for component in ("bx", "by", "bz"):
        save(archive.path(tmp_path, component, 385), archive.hdus(component, 385))
    run = sunnf.read_bifrost(tmp_path)
    assert run.snapshots == [385]
    assert_allclose(run.cube(385, stride=3).b.value, archive.cube(385)[:, ::3], rtol=1e-6)
    assert_allclose(run.magnetogram(385).b.value, archive.cube(385)[:, 3], rtol=1e-6)
    assert_allclose(np.hstack(run.grid.axes), [*0.047619 * np.r_[:10, :6], *archive.heights], atol=1e-9)
    assert run.grid.periodic


def test_a_cut_out_does_not_repeat(tmp_path, archive):
    assert not sunnf.read_bifrost(archive.write(tmp_path / "cut", MX=504, DX=0.04762)).grid.periodic
    assert sunnf.read_bifrost(archive.write(tmp_path / "binned", MX=20, DX=0.02381)).grid.periodic


@pytest.mark.parametrize(("unit", "message"), [("", "no BUNIT"), (True, "Check its unit")])
def test_gauss_are_not_taken_for_tesla(tmp_path, archive, unit, message):
    for component in ("bx", "by", "bz"):
        hdus = archive.hdus(component, 385, BUNIT=unit)
        hdus[0].data *= 1e4
        hdus.writeto(archive.path(tmp_path, component, 385))
    with pytest.raises(FileFormatError, match=message):
        sunnf.read_bifrost(tmp_path).magnetogram(385)


def test_the_hashes_are_of_the_layers_that_were_read(folder, archive):
    inputs = sunnf.read_bifrost(folder).cube(385, stride=2, rebin=2).provenance["inputs"]
    stored = fits.getdata(path := archive.path(folder, "by", 385))[::2] * np.float32(1e4)
    assert inputs[1] == {"name": path.name, "layers_xxh128": xxhash.xxh3_128_hexdigest(stored.tobytes())}


def test_sources(folder, archive, tmp_path):
    assert sunnf.read_bifrost(archive.path(folder, "by", 386)).snapshots == [386]
    assert sunnf.read_bifrost(f"{folder}/*_385.fits").snapshots == [385]
    assert sunnf.read_bifrost(list(folder.iterdir())).snapshots == [385, 386]
    archive.write(tmp_path / "mirror" / "atmos", [999, 1000])
    assert sunnf.read_bifrost(tmp_path / "mirror").select(np.array([1000, 999])).snapshots == [999, 1000]
    with pytest.raises(MissingFileError, match="does not exist"):
        sunnf.read_bifrost(tmp_path / "absent")
    with pytest.raises(FileFormatError, match="no Bifrost snapshot"):
        sunnf.read_bifrost(tmp_path)


def test_missing_component_and_snapshot(folder, archive):
    with pytest.raises(MissingFileError, match="_bx_400"):
        sunnf.read_bifrost(folder).cube(400)
    archive.write(folder, [387, 389, 390])
    run = sunnf.read_bifrost(folder)
    with pytest.raises(MissingFileError, match="_bx_388"):
        run.check()
    run.select(run.snapshots).check()
    archive.path(folder, "by", 386).unlink()
    with pytest.raises(MissingFileError, match=r"_by_386\.fits is missing"):
        sunnf.read_bifrost(folder)
    assert len(sunnf.read_bifrost(folder, [385, 387])) == 2


@pytest.mark.parametrize("kept", [0, 1000, 3000, 5760, 6000, 8640, 8650])
def test_cut_file(folder, archive, kept):
    path = archive.path(folder, "bz", 386)
    run = sunnf.read_bifrost(folder)
    run.check()
    path.write_bytes(path.read_bytes()[:kept])
    if kept <= 3000:
        with pytest.raises(FileFormatError, match=r"_bz_386\.fits.*cut short"):
            run.cube(386)
    with pytest.raises(FileFormatError, match=r"_bz_386\.fits.*(cut short|empty)"):
        run.check()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": (9, 6, 8)}, "has a grid of"),
        ({"CDELT1": 0.05}, "with pixels of"),
        ({"heights": np.arange(9.0)}, "other heights"),
        ({"heights": np.arange(8.0)}, "8 heights for 9 layers"),
        ({"heights": -np.arange(9.0)}, "does not increase"),
        ({"OBJECT": "qs006023"}, "is of the run"),
        ({"BTYPE": "lgtg"}, "header says"),
        ({"BUNIT": "kg"}, "BUNIT"),
        ({"CROTA2": 90.0}, "turned"),
        ({"CUNIT1": "arcsec"}, "expected a length"),
        ({"ELAPSED": "soon"}, "ELAPSED"),
        ({"ELAPSED": 1.0}, "is of the time"),
    ],
)
@pytest.mark.parametrize("components", [["by"], ["bx", "by", "bz"]])
def test_files_that_do_not_belong(folder, archive, options, cause, components):
    archive.write(folder, [386], components, **options)
    with pytest.raises(FileFormatError, match=rf"_386\.fits.*{cause}"):
        sunnf.read_bifrost(folder).check()


def test_mixed_runs_and_rival_copies(folder, archive):
    archive.hdus("bx", 385, CDELT1=1.0).writeto(folder / "copy.fits")
    with pytest.raises(InputError, match=r"copy\.fits and .*_bx_385\.fits differ"):
        sunnf.read_bifrost(folder)
    (folder / "copy.fits").unlink()
    archive.write(folder, [1], prefix="BIFROST_qs006023")
    with pytest.raises(InputError, match=r"mixed runs.*qs006023"):
        sunnf.read_bifrost(folder)


def test_no_height_table_and_nan(folder, archive):
    hdus = archive.hdus("by", 385)
    hdus[0].data[7, 2, 3] = np.nan
    hdus.writeto(archive.path(folder, "by", 385), overwrite=True)
    with pytest.raises(FileFormatError, match=r"_by_385\.fits has NaN.*3\.4 Mm"):
        sunnf.read_bifrost(folder).cube(385)
    hdus[0].writeto(archive.path(folder, "by", 385), overwrite=True)
    with pytest.raises(FileFormatError, match=r"_by_385\.fits has no height table"):
        sunnf.read_bifrost(folder).cube(385)


@pytest.mark.parametrize("claim", [99_999, 10**7, -5])
def test_header_that_claims_too_much(folder, archive, claim):
    path = archive.path(folder, "bx", 385)
    path.write_bytes(path.read_bytes().replace(b"NAXIS3  = %20d" % 9, b"NAXIS3  = %20d" % claim))
    with pytest.raises(FileFormatError, match="_bx_385"):
        sunnf.read_bifrost(folder).cube(385)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.integers(0, 1800) | st.integers(5760, 6500), st.integers(0, 255))
def test_a_damaged_header_gives_the_field_or_one_of_our_errors(folder, archive, position, byte):
    path = archive.path(archive.write(folder, [385], ["bz"]), "bz", 385)
    content = bytearray(path.read_bytes())
    content[position] = byte
    path.write_bytes(content)
    try:
        assert_allclose(sunnf.read_bifrost(folder).cube(385).b.value, archive.cube(385), rtol=1e-6)
    except sunnf.SunnfError:
        return


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.cube(385.0),
        lambda run: run.cube(385, stride=0),
        lambda run: run.cube(385, rebin=1.5),
        lambda run: run.cube(385, height=(0, 1)),
        lambda run: run.cube(385, height=(20, 30) * u.Mm),
        lambda run: run.magnetogram(385, 50 * u.Mm),
        lambda run: run.layers(385, [2, 1]),
        lambda run: run.layers(385, [9]),
        lambda run: run.select([]),
    ],
)
def test_bad_arguments(folder, call):
    with pytest.raises(InputError):
        call(sunnf.read_bifrost(folder))


def test_one_plane_takes_the_memory_of_a_plane(tmp_path, archive):
    run = sunnf.read_bifrost(archive.write(tmp_path, [385], shape=(400, 64, 64), heights=np.linspace(-2, 14, 400)))
    tracemalloc.start()
    run.magnetogram(385)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 64 * 64 * 4 / 5


def test_written_snapshot_is_valid_fits_and_known_again(folder, tmp_path):
    run = sunnf.read_bifrost(folder)
    write_snapshot(run.cube(386), tmp_path / "copy", "other", 7)
    with fits.open(tmp_path / "copy" / "BIFROST_other_bz_007.fits") as hdus:
        hdus.verify("exception")
        assert hdus[0].header["BUNIT"] is True
        assert_allclose(hdus[0].data, run.cube(386).b[2].to_value(u.T), rtol=1e-6)
    assert sunnf.read_bifrost(tmp_path / "copy").grid == run.grid
    with pytest.raises(OutputExistsError):
        write_snapshot(run.cube(385), tmp_path / "copy", "other", 7)
    (tmp_path / "copy" / "BIFROST_other_bx_007.fits").unlink()
    with pytest.raises(OutputExistsError):
        write_snapshot(run.cube(385), tmp_path / "copy", "other", 7)
    assert not (tmp_path / "copy" / "BIFROST_other_bx_007.fits").exists()
    first, second = run.identity()["fingerprints"]
    assert first != second
    assert sunnf.read_bifrost(shutil.copytree(folder, tmp_path / "moved")).identity()["fingerprints"] == [first, second]
