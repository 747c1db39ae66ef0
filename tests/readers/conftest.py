import re

import numpy as np
import pytest
from astropy.io import fits

CARDS = {
    "DATE-OBS": "2014-03-01T05:58:15.20",
    "T_OBS": "2014.03.01_05:59:58_TAI",
    "T_REC": "2014.03.01_06:00:00_TAI",
    "TELESCOP": "SDO/HMI",
    "INSTRUME": "HMI_SIDE1",
    "HARPNUM": 42,
    "BUNIT": "Mx/cm^2",
    "CTYPE1": "CRLN-CEA",
    "CTYPE2": "CRLT-CEA",
    "CUNIT1": "degree",
    "CUNIT2": "degree",
    "CRPIX1": 16.0,
    "CRPIX2": 11.5,
    "CRVAL1": 130.0,
    "CRVAL2": 12.0,
    "CDELT1": 0.03,
    "CDELT2": 0.03,
    "CROTA2": 0.0,
    "CRLN_OBS": 100.0,
    "CRLT_OBS": -7.0,
    "DSUN_OBS": 1.48e11,
    "RSUN_REF": 6.96e8,
}


class Sharp:
    """A made-up record, written as JSOC writes them."""

    def __init__(self, folder):
        self.folder = folder
        y, x = np.mgrid[:22, :31]
        self.data = {
            "Br": np.round(900 * np.sin(x / 6) * np.cos(y / 5), 2),
            "Bt": np.round(500 * np.cos(x / 7 + y / 9), 2),
            "Bp": np.round(300 * np.sin(x / 8 - y / 4), 2),
        }
        self.b = np.float32([self.data["Bp"], -self.data["Bt"], self.data["Br"]])

    def write(self, segment, name="hmi.sharp_cea_720s.42.20140301_060000_TAI.{}.fits", data=None, rice=False, **cards):
        path = self.folder / name.format(segment)
        path.parent.mkdir(exist_ok=True)
        header = fits.Header({key: value for key, value in (CARDS | cards).items() if value is not None})
        data = self.data[segment] if data is None else data
        if rice:
            hdu = fits.CompImageHDU(np.int32(np.where(np.isnan(data), -(2**31), np.rint(100 * data))), header)
            hdu.header.update(BSCALE=0.01, BLANK=-(2**31))
            fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(path, overwrite=True)
        else:
            fits.writeto(path, data, header, overwrite=True)
        return path

    def write_all(self, *args, **options):
        return [self.write(segment, *args, **options) for segment in self.data]


@pytest.fixture
def sharp(tmp_path):
    return Sharp(tmp_path)


@pytest.fixture
def refused_at_once(tmp_path, capped):
    """Return a function that gives files to a call, under a memory cap. Each name maps to its bytes and its message."""

    def run(call, files):
        for name, (content, _) in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
        code = f"""
            for path in {list(files)}:
                start = time.process_time()
                try:
                    {call}
                except sunnf.SunnfError as error:
                    print(time.process_time() - start, error)
                else:
                    print(0, "It was read.")
        """
        setup = "import time, scipy.io, sunpy.map, sunnf.io.bifrost.run, sunnf.io.gx, sunnf.io.synoptic"
        done = capped(code, gigabytes=0.3, setup=setup, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        for line, (name, (_, message)) in zip(done.stdout.splitlines(), files.items(), strict=True):
            assert float(line.split()[0]) < 1, name
            assert re.search(message, line), (name, line)

    return run


@pytest.fixture(scope="session")
def real_header(data):
    def read(pattern):
        return fits.Header.fromtextfile(next(data("headers").glob(pattern)))

    return read
