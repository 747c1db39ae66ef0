import asyncio
import hashlib
import io
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
from astropy.io import fits

import sunnf
from sunnf.io._samples import SAMPLES, Sample
from sunnf.io.download import find_sample
from sunnf.io.jsoc import fetch_sharp

FILES = {"a (1).fits": b"first", "b.fits": b"second" * 20_000}


@pytest.fixture(autouse=True)
def tiny_sample(monkeypatch):
    hashes = {name: hashlib.sha256(body).hexdigest() for name, body in FILES.items()}
    monkeypatch.setitem(SAMPLES, "tiny", Sample("Two files", "owner/repo/commit", hashes))


@pytest.fixture
def mirror(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("SUNNF_DATA", str(tmp_path))
    files = dict(FILES)
    return files, serve(lambda path: files.get(unquote(path).removeprefix("/owner/repo/commit/")))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_sample_is_downloaded_once(command, mirror, tmp_path):
    files, server = mirror
    assert find_sample("tiny") is None
    assert command("fetch", "tiny", "--server", server)[:2] == (0, f"{tmp_path / 'tiny'}\n")
    assert contents(find_sample("tiny")) == FILES
    files.clear()
    assert sunnf.fetch("tiny", server=server) == tmp_path / "tiny"
    assert "* tiny" in command("fetch")[1]


def test_ctrl_c_still_works_afterwards(mirror):
    before = signal.getsignal(signal.SIGINT)
    sunnf.fetch("tiny", server=mirror[1])
    assert signal.getsignal(signal.SIGINT) is before


def test_inside_a_running_loop_as_in_a_notebook(mirror):
    async def cell():
        return sunnf.fetch("tiny", server=mirror[1])

    assert contents(asyncio.run(cell())) == FILES


@pytest.mark.parametrize(("body", "message"), [(None, "HTTP 404"), (b"secon", "SHA-256")])
def test_a_bad_download_is_not_kept(mirror, tmp_path, body, message):
    files, server = mirror
    files["b.fits"] = body
    with pytest.raises(sunnf.SunnfError, match=message):
        sunnf.fetch("tiny", server=server)
    assert list(contents(tmp_path / "tiny")) == ["a (1).fits"]
    assert find_sample("tiny") is None
    files.update(FILES)
    assert contents(sunnf.fetch("tiny", server=server)) == FILES


def test_a_changed_file_is_replaced_only_on_request(mirror):
    _, server = mirror
    (sunnf.fetch("tiny", server=server) / "b.fits").write_bytes(b"mine")
    with pytest.raises(sunnf.SunnfError, match="overwrite"):
        sunnf.fetch("tiny", server=server)
    assert contents(sunnf.fetch("tiny", server=server, overwrite=True)) == FILES
    with pytest.raises(sunnf.SunnfError, match="no sample"):
        sunnf.fetch("../tiny", server=server)


def fetching(server, setup=""):
    """Start the command in a child that knows the tiny sample."""
    source = (
        "import resource, signal, sys; from sunnf.cli import main; from sunnf.io._samples import *\n"
        f"signal.signal(signal.SIGINT, signal.default_int_handler); SAMPLES['tiny'] = {SAMPLES['tiny']!r}; {setup}\n"
        "sys.exit(main())"
    )
    return subprocess.Popen([sys.executable, "-c", source, "fetch", "tiny", "--server", server], stderr=-1, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_job_that_is_ended_keeps_its_whole_files(mirror, serve, tmp_path, name, status):
    released = threading.Event()
    silent = serve(lambda path: released.wait() and None if path.endswith("b.fits") else b"first")
    try:
        with fetching(silent) as job:
            while not (tmp_path / "tiny" / "a (1).fits").exists():
                assert job.poll() is None
                time.sleep(0.02)
            job.send_signal(getattr(signal, name))
            assert "Traceback" not in job.communicate(timeout=30)[1]
    finally:
        released.set()
    assert job.returncode == status
    del mirror[0]["a (1).fits"]
    assert contents(sunnf.fetch("tiny", server=mirror[1])) == FILES


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX limits")
def test_a_full_disk(mirror):
    with fetching(mirror[1], "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))") as job:
        try:
            errors = job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert errors.endswith("Make room, and run this again.\n"), errors
    assert "Traceback" not in errors
    assert find_sample("tiny") is None
    assert contents(sunnf.fetch("tiny", server=mirror[1])) == FILES


def test_two_jobs_at_once(mirror):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: sunnf.fetch("tiny", server=mirror[1]), range(2))
    assert contents(first) == contents(second) == FILES


@pytest.mark.parametrize("name", SAMPLES)
def test_the_pinned_hashes_are_those_of_the_real_files(data, name):
    for file, pinned in SAMPLES[name].files.items():
        assert hashlib.sha256(data(f"{name}/{file}").read_bytes()).hexdigest() == pinned


@pytest.fixture
def jsoc(serve, monkeypatch):
    """A stand-in for JSOC that knows one record. Tests may change the names and the body of its files."""
    drms = pytest.importorskip("drms")
    fits.writeto(image := io.BytesIO(), np.ones((2, 3)))
    state = SimpleNamespace(exports=[], asked=[], body=image.getvalue(), name="sharp.{}.fits")
    segments = ["Br", "Bt", "Bp", "Br_err", "Bt_err", "Bp_err", "conf_disambig", "bitmap"]
    record = {"HARPNUM": "377", "T_REC": "2011.02.15_02:00:00_TAI", "NOAA_ARS": "11158,11159"}
    keywords = [{"name": key, "type": "time" if key == "T_REC" else "string"} for key in record]

    def answer(path):
        query = {key: values[0] for key, values in parse_qs(urlsplit(path).query).items()}
        if path.startswith("/files/"):
            state.asked.append(path)
            return state.body
        if "address" in query:
            reply = {"status": 2 if "known" in query["address"] else -2}
        elif query["op"] == "series_struct":
            reply = {"primekeys": ["HARPNUM", "T_REC"], "keywords": keywords, "links": []}
            reply["segments"] = [{"name": name} for name in segments]
        elif query["op"] == "rs_list":
            count = int("[377]" in query["ds"] or "[]" in query["ds"])
            reply = {"count": count, "keywords": [{"name": k, "values": [v] * count} for k, v in record.items()]}
            reply["segments"] = [{"name": name, "values": ["path"] * count} for name in segments]
        else:
            state.exports.append(query["ds"])
            reply = {"requestid": "1", "method": "url", "protocol": "fits", "dir": "/files", "size": 1}
            reply["data"] = [{"record": "r", "filename": state.name.format(name)} for name in segments]
        return json.dumps({"status": 0} | reply).encode()

    address = serve(answer) + "/"
    settings = drms.Client()._server.to_dict()
    settings = {key: value for key, value in settings.items() if not key.startswith("url_")}
    local = drms.ServerConfig(**settings | {"cgi_baseurl": address, "http_download_baseurl": address})
    assert all(value.startswith(address) for value in local.to_dict().values() if str(value).startswith("http"))
    monkeypatch.setitem(drms.config._server_configs, "jsoc", local)
    monkeypatch.setattr("sunpy.net.jsoc.jsoc.time.sleep", lambda seconds: None)
    return state


def test_jsoc_by_noaa_number(command, jsoc, tmp_path):
    (tmp_path := tmp_path / "{\u00e9} [1]").mkdir()
    (tmp_path / "sharp.Br.fits").write_text("mine")
    status, out, err = command(
        "fetch", "jsoc", "2011-02-15T02:00", "--noaa", 11159, "--email", "known@example.invalid", "-o", tmp_path
    )
    assert status == 0, err
    assert out.endswith(f"{tmp_path}\n")
    assert jsoc.exports[0].startswith("hmi.sharp_cea_720s[377][2011.02.15_02:00:34_TAI-")
    assert contents(tmp_path)["sharp.Bt.fits"] == jsoc.body
    assert "/files/sharp.Br.fits" not in jsoc.asked
    assert contents(tmp_path)["sharp.Br.fits"] == b"mine"
    assert len(contents(tmp_path)) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noaa": 1158}, "no HARP"),
        ({"harp": 378}, "no record"),
        ({}, "either"),
        ({"harp": 377, "end": "2010-01-01"}, "before"),
        ({"harp": 377, "end": "soon"}, "Cannot read the time"),
        ({"harp": 377, "email": "stranger@example.invalid"}, "not registered"),
    ],
)
def test_jsoc_errors(jsoc, tmp_path, options, message):
    with pytest.raises(sunnf.SunnfError, match=message):
        fetch_sharp("2011-02-15T02:00", **{"email": "known@example.invalid", "folder": tmp_path} | options)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"name": "../{}.fits"}, "plain name"), ({"body": b"<html>Busy</html>"}, "not a whole FITS")],
)
def test_jsoc_sends_something_else(jsoc, tmp_path, change, message):
    vars(jsoc).update(change)
    with pytest.raises(sunnf.SunnfError, match=message):
        fetch_sharp("2011-02-15T02:00", harp=377, email="known@example.invalid", folder=tmp_path / "in")
    assert list(tmp_path.rglob("*")) == [tmp_path / "in"]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "drms", None)
    with pytest.raises(sunnf.SunnfError, match=r"sunnf\[jsoc\]"):
        fetch_sharp("2011-02-15", harp=377, email="known@example.invalid")
