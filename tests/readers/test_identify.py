"""Every file, handed to every reader: it loads, or the error says what it is and which call reads it."""

import gzip

import astropy.units as u
import pytest
from astropy.io import fits

import sunnf
from sunnf.cli import main
from sunnf.io.bifrost import write_snapshot
from sunnf.io.identify import explain, kind

READERS = {"magnetogram": "read_magnetogram", "synoptic": "read_synoptic", "run": "read_bifrost", "box": "read_gx_box"}
KINDS = {
    **dict.fromkeys(("sharp-2007", "sharp-377-br-only", "smarp-13520", "hmi-los"), "magnetogram"),
    **{"synoptic": "synoptic", "gx-box-12470": "box", "bifrost-native": "run", "headers": "", "bifrost-fits": ""},
}


@pytest.mark.parametrize("name", KINDS)
def test_real_files_in_the_wrong_hands(data, name):
    own = READERS.get(KINDS[name])
    for path in (data(name), *data(name).iterdir()):
        assert kind(path) == KINDS[name]
        for reader in {*READERS.values(), "load"} - {own}:
            with pytest.raises(sunnf.SunnfError, match=own or "FITS header saved as"):
                getattr(sunnf, reader)(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"PK\3\4", "archive"),
        (b"\x89HDF\r\n", "HDF5"),
        ("caf\u00e9\n".encode(), "a text file"),
        (b"\0\5\x16\7", "not a FITS"),
        (gzip.compress(b"#ASDF 1.0.0"), "sunnf.load"),
        (b"\x1f\x8b\x08", "damaged"),
        (b"SIMPLE  =".ljust(200), "damaged"),
    ],
)
def test_content_counts_and_not_the_name(tmp_path, content, words):
    (tmp_path / "a.fits").write_bytes(content)
    assert words in explain(tmp_path / "a.fits")
    assert words in explain(tmp_path)
    assert "missing" in explain(tmp_path / "b.fits")


def test_a_folder_of_folders(sharp):
    sharp.write_all("record/{}.fits")
    (sharp.folder / "README").write_text("My data")
    with pytest.raises(sunnf.SunnfError, match="such as record"):
        sunnf.read_magnetogram(sharp.folder)


def test_commands_choose_the_reader_by_content(sharp, capsys):
    sharp.write_all("record/{}.fits")
    (sharp.folder / "record" / "plot.idl").write_text("tvscl, br")
    run = sunnf.synthetic.LowLou().sample(sunnf.Grid(*[[1, 2, 3] * u.Mm] * 3))
    write_snapshot(run.replace(elapsed=1 * u.s), sharp.folder / "run", "mine", 1)
    for number, path in enumerate(sorted((sharp.folder / "run").iterdir())):
        path.rename(path.with_name(f"{number}.FTS"))
    for name, words in (("record", "Magnetogram 31x22"), ("run", "BifrostRun 'mine'")):
        assert main(["info", sharp.folder / name]) == 0
        assert words in capsys.readouterr().out
        output = sharp.folder / name / "cube.asdf"
        assert main(["extrapolate", sharp.folder / name, "--method", "potential", "--height", "4Mm", "-o", output]) == 0


def test_runs_that_claim_too_much(refused_at_once, tmp_path):
    def cube(n):
        header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 3, "NAXIS1": n, "NAXIS2": n, "NAXIS3": n})
        return header.tostring().encode()

    zeros, sizes = gzip.compress(bytes(10**7)) * 100, b"mx = 2\nmy = 2\nmz = 2\nmeshfile = 'm'\n"
    files = {}
    for folder, suffix, content, message in (
        ("plain", "", cube(90_000), "cut short"),
        ("packed", ".gz", gzip.compress(cube(2000)) + zeros, "limit"),
    ):
        files |= {f"{folder}/BIFROST_a_{part}_1.fits{suffix}": (content, message) for part in ("bx", "by", "bz")}
    for folder, parameters, mesh, message in (
        ("nodes", sizes.replace(b"2", b"90000"), b"", "cut short"),
        ("lines", sizes * 10**5, b"", "limit"),
        ("mesh", sizes, b"1 " * 11 * 10**6, "limit"),
        ("words", sizes, b"1 " * 9 * 10**6, "lacks the 2 nodes"),
    ):
        files[f"{folder}/a_001.idl"] = parameters, message
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a_001.snap").write_bytes(bytes(4 * 8 * 8))
        (tmp_path / folder / "m").write_bytes(mesh)
    refused_at_once("sunnf.read_bifrost(path).check()", files)
