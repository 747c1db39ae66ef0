"""Which quantity an image holds, and its values in gauss or degrees."""

import re
from collections.abc import Mapping

import astropy.units as u
import numpy as np

from sunnf.exceptions import InputError, UnitError
from sunnf.io._sources import SUFFIX
from sunnf.io.images import Image, each

#: The segment of images that we know, and have no use for.
OTHER = "other"
#: A stronger field than this, in gauss, is a wrong unit or a mark for a missing value.
MAX_GAUSS = 1e6

_SPELLINGS = {
    "Br": "b_?r|b_?z|b_?radial|radial",
    "Bp": "b_?p|b_?phi|b_?x",
    "Bt": "b_?t|b_?theta",
    "By": "b_?y",
    "magnetogram": "magnetogram|b_?los|los",
    "field": "field|bmag",
    "inclination": "inclination|binc",
    "azimuth": "azimuth|bazi",
    "conf_disambig": "conf_disambig",
    "disambig": "disambig",
    "bitmap": "bitmap",
    OTHER: "continuum|dopplergram|vlos|vlos_mag|icnt|bamb|chisq|conv_flag|info_map|confid_map",
}
_WORDS = re.compile(
    "(?<![a-z])(?:{})(?P<error>(?:_[a-z]+)?[ _.-]?err(?:ors?)?)?(?![a-z])".format(
        "|".join(f"(?P<{segment}>{words})" for segment, words in _SPELLINGS.items())
    )
)


def _segment(match: re.Match[str]) -> str:
    segment = next(name for name in _SPELLINGS if match[name])
    if not match["error"]:
        return segment
    return {"Br": "Br_err", "Bp": "Bp_err", "Bt": "Bt_err", "By": "Bt_err"}.get(segment, OTHER)


def from_word(word: object) -> str | None:
    """Return the segment that a word names, in any spelling that we know."""
    match = _WORDS.fullmatch(str(word).strip().lower())
    return None if match is None else _segment(match)


def from_name(name: str) -> tuple[str | None, str]:
    """Return the segment that a file's name gives, and the rest of the name, which the record's other files share."""
    stem = SUFFIX.sub("", name).lower()
    # People call any map a magnetogram, so the word counts only where JSOC puts it.
    matches = [
        match
        for match in _WORDS.finditer(stem)
        if match["magnetogram"] != "magnetogram" or stem[: match.start()].endswith((".", "tai_"))
    ]
    if not matches:
        return None, stem

    def weight(match: re.Match[str]) -> tuple[bool, bool, int]:
        return stem.endswith(f".{match[0]}"), match[0] not in ("by", "field", "radial"), match.start()

    best = max(matches, key=weight)
    return _segment(best), f"{stem[: best.start()]}*{stem[best.end() :]}"


def from_header(image: Image) -> str | None:
    """Return the segment that a header states."""
    if (kind := image.card("btype")) and (segment := from_word(kind)):
        return segment
    drms_id = str(image.card("drms_id", "")).split(":")
    if len(drms_id) == 3:
        return from_word(drms_id[2]) or OTHER
    # The maps of a derived quantity, such as the strength, that sunnf makes.
    return OTHER if kind and image.card("height") is not None else None


def from_unit(image: Image) -> str | None:
    """Return the segment of an image that names none, where its instrument measures nothing else in its unit."""
    unit = image.unit
    if unit is not None and not unit.is_equivalent(u.G):
        return None if unit.is_equivalent(u.deg) else OTHER
    on_the_sky = unit is not None and str(image.card("ctype1")).upper().startswith(("HPLN", "SOLAR"))
    from_mdi = unit is not None and image.card("tarpnum") is not None
    return "magnetogram" if on_the_sky or from_mdi or str(image.card("content")).lower() == "magnetogram" else None


def _values(image: Image, unit: u.UnitBase, other: str, largest_in_other: float) -> tuple[np.ndarray, float]:
    """Return the values in a unit, and the largest of their sizes."""
    stated = image.unit
    if stated is not None and not stated.is_equivalent(unit):
        raise UnitError(f"{image.name} has BUNIT = {image.card('bunit')!r}; expected a unit that converts to {unit}.")
    values = image.pixels()
    largest = float(max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)))
    if np.isnan(largest):
        raise InputError(f"Every pixel of {image.name} is NaN; expected measured values. Check the input.")
    if stated is None and 0 < largest < largest_in_other:
        raise UnitError(
            f"{image.name} has no BUNIT and no value above {largest:.3g}, so it may be in {other} and not in {unit}. "
            "Set BUNIT in its header."
        )
    if (factor := 1 if stated is None else stated.to(unit)) != 1:
        with np.errstate(over="ignore"):
            values *= factor
    return values, largest * factor


def gauss(image: Image) -> np.ndarray:
    """Return a magnetic field in gauss, which is also the unit of an image without BUNIT."""
    values, largest = _values(image, u.G, "tesla", 1.0)
    if largest > MAX_GAUSS:
        raise UnitError(
            f"{image.name} reaches {largest:.3g} G; expected a few thousand at most. Check BUNIT and BSCALE, and mark "
            "missing pixels with NaN."
        )
    return values


def radians(image: Image) -> np.ndarray:
    """Return an angle in radians. An image without BUNIT is in degrees."""
    return np.radians(_values(image, u.deg, "radians", 6.3)[0])


def confident(images: Mapping[str, Image]) -> np.ndarray | None:
    """Return 1 for the pixels from which HMI computes its keywords and 0 for the others, if the record says which."""
    if "bitmap" not in images:
        return None
    confidence, bitmap = each(lambda image: image.pixels(), [images["conf_disambig"], images["bitmap"]])
    return ((confidence >= 70) & (bitmap >= 30)).astype(np.float32)
