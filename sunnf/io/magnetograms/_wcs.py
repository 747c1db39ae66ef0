"""The geometry in an image's header: checked, compared, and as a SunPy map."""

from __future__ import annotations

import re
import warnings
from datetime import datetime
from typing import TYPE_CHECKING, Any

import astropy.units as u
import numpy as np

from sunnf.exceptions import InputError, SunnfError
from sunnf.io.identify import of_image
from sunnf.io.images import Image

if TYPE_CHECKING:
    from sunpy.map import GenericMap

#: The cards that turn, mirror and scale pixels.
LINEAR = (
    "cdelt1",
    "cdelt2",
    "crota",
    "crota1",
    "crota2",
    *(f"{m}{i}_{j}" for m in ("pc", "cd") for i in "12" for j in "12"),
)
_POSITION = ("crval1", "crval2", "crpix1", "crpix2")
_CEA = (("CRLN-CEA", "CRLT-CEA"), ("HGLN-CEA", "HGLT-CEA"))


def _axes(image: Image) -> tuple[str, ...]:
    return tuple(str(image.card(key, "")).upper() for key in ("ctype1", "ctype2"))


def is_cea(image: Image) -> bool:
    """Return whether an image is in the cylindrical equal-area projection."""
    return _axes(image) in _CEA


def require_patch(image: Image) -> None:
    """Raise an error that says what an image is, unless it is a CEA patch or an image of the sky."""
    axes, name = _axes(image), image.name
    if (found := of_image(image)).kind in ("run", "synoptic"):
        raise InputError(f"{name} is {found}.")
    if len(image.shape) != 2 or 0 in image.shape:
        raise InputError(f"{name} has shape {image.shape}; expected one 2-D image.")
    needed = ["ctype1", "ctype2", *_POSITION]
    needed += ["cdelt1", "cdelt2"] if image.card("cd1_1") is None else []
    needed += ["cunit1", "cunit2"] if is_cea(image) else []
    if missing := [key.upper() for key in needed if image.card(key) is None]:
        raise InputError(
            f"{name} has no usable WCS: its header lacks {', '.join(missing)}. If it is from JSOC, export it with the "
            "protocol 'fits' and not 'as-is'. For bare arrays, use sunnf.Magnetogram.from_arrays."
        )
    for key in (*_POSITION, *LINEAR, *(["height"] if is_cea(image) else [])):
        if not isinstance(image.card(key, 0), int | float):
            raise InputError(f"{name} has {key.upper()} = {image.card(key)!r}; expected a number.")
    if not (is_cea(image) and image.card("pv2_1", 1) == 1) and not axes[0].startswith(("HPLN", "SOLAR")):
        raise InputError(
            f"{name} has the axes {' and '.join(axes)}; expected a CEA patch (CRLN-CEA and CRLT-CEA, with PV2_1 = 1) "
            "or an image of the sky (HPLN-TAN and HPLT-TAN). Reproject it."
        )


def _is_date(text: object) -> bool:
    match = re.fullmatch(r"(\d{4})(?:-(\d\d)-(\d\d)T(.{8})(?:\.\d+)?|\.(\d\d)\.(\d\d)_(.{8})(?:\.\d+)?_TAI)", str(text))
    try:
        return bool(match and datetime.strptime(" ".join(filter(None, match.groups())), "%Y %m %d %H:%M:%S"))
    except ValueError:
        return False


def is_plain(image: Image) -> bool:
    """Return whether a CEA header is upright and whole, in JSOC's spelling. Others need SunPy, a slow import."""
    cards = image.cards
    latitudes = [key for key in ("crlt_obs", "hglt_obs") if key in cards]
    numbers = ["cdelt1", "cdelt2", "rsun_ref", "dsun_obs", *latitudes, *(key.replace("lt", "ln") for key in latitudes)]
    return (
        bool(latitudes)
        and (cards["ctype1"], cards["ctype2"]) in _CEA
        and all(isinstance(cards.get(key), int | float) for key in numbers)
        and all(abs(cards[key]) <= 90 for key in ("crval2", *latitudes))
        and all(cards[f"cdelt{i}"] > 0 and cards[f"cunit{i}"] in ("deg", "degree") for i in "12")
        and not any(cards.get(key) for key in LINEAR[2:])
        and 6e8 < cards["rsun_ref"] < 8e8 < cards["dsun_obs"] < 1e14
        and all(_is_date(cards.get(key, cards.get("date-obs"))) for key in ("date-obs", "t_obs", "date-avg"))
        and cards.get("timesys", "UTC") == "UTC"
    )


def pixel_matrix(smap: GenericMap) -> np.ndarray:
    """Return the matrix that takes a step in pixels to degrees toward west and north."""
    return smap.rotation_matrix * np.array([[step.to_value(u.deg / u.pix)] for step in smap.scale])


def blank_map(name: str, shape: tuple[int, ...], cards: dict[str, Any]) -> GenericMap:
    """Return a SunPy map without pixels, after checking that its header gives a scale, a date and an observer."""
    from sunpy.map import Map
    from sunpy.util import SunpyMetadataWarning

    cards = {key: value for key, value in cards.items() if key != "bunit"} | {"naxis1": shape[1], "naxis2": shape[0]}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # These say that SunPy would assume the present time, or the Earth.
            warnings.filterwarnings("error", "Missing metadata for obs", SunpyMetadataWarning)
            smap = Map(np.broadcast_to(np.float32(0), shape), cards)
            if not abs(np.linalg.det(pixel_matrix(smap))) > 0:
                raise InputError(f"The header of {name} gives pixels of no size. Check CDELT1 and CDELT2.")
            if not 0.5 * u.R_sun < (radius := smap.rsun_meters) < 2 * u.R_sun:
                raise InputError(f"The header of {name} gives the Sun a radius of {radius:g}. Set RSUN_REF in metres.")
            # SunPy checks the reference point and the axes only when they are used.
            _ = smap.reference_coordinate
            smap.wcs.wcs.set()
            if smap.observer_coordinate.radius <= smap.rsun_meters:
                raise InputError(f"The header of {name} puts the observer inside the Sun. Check DSUN_OBS, in metres.")
    except SunnfError:
        raise
    except SunpyMetadataWarning as warning:
        raise InputError(
            f"The header of {name} does not give the {'time' if 'observation time' in str(warning) else 'observer'}; "
            "expected DATE-OBS, DSUN_OBS, and CRLN_OBS and CRLT_OBS or HGLN_OBS and HGLT_OBS. Add them."
        ) from None
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"SunPy cannot use the header of {name}: {' '.join(str(error).split()):.200}") from error
    return smap


def difference(first: Image, second: Image) -> str:
    """Return how the pixels of two images differ in number or in place, or an empty text."""
    if first.shape != second.shape:
        return f"shape: {first.shape} and {second.shape}"
    cards = ("ctype1", "cunit1", "cunit2", "rsun_ref", *_POSITION, *LINEAR)
    keys = [key.upper() for key in cards if first.card(key) != second.card(key)]
    if not keys:
        return ""
    # One geometry has several spellings, so compare where the corners fall.
    a, b = (blank_map(image.name, image.shape, image.cards) for image in (first, second))
    corners = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * np.array(first.shape[::-1])[:, None]
    moved = b.wcs.world_to_pixel_values(*a.wcs.pixel_to_world_values(*corners)) - corners
    same = _axes(first) == _axes(second) and np.abs(moved).max() < 0.02 and u.isclose(a.rsun_meters, b.rsun_meters)
    return "" if same else f"their WCS ({', '.join(keys)})"
