"""What an instrument means by its azimuth, and whether that is still ambiguous by 180 degrees."""

import re
from collections.abc import Mapping

import numpy as np
from sunpy.map import GenericMap

from sunnf.exceptions import InputError
from sunnf.io import _segments
from sunnf.io.images import Image
from sunnf.io.magnetograms import _wcs

_ON_IMAGE = {"+x": (1, 0), "+y": (0, 1), "-x": (-1, 0), "-y": (0, -1)}
_ON_SKY = {"west": (1, 0), "north": (0, 1), "east": (-1, 0), "south": (0, -1)}
_ADVICE = (
    "State where the azimuth is zero and which way it runs, as in azimuth='+y ccw' (--azimuth): one of "
    f"{', '.join([*_ON_IMAGE, *_ON_SKY])}, then ccw or cw."
)


def _own_convention(image: Image, turn: np.ndarray) -> str:
    instrument = str(image.card("instrume", "an unnamed instrument"))
    # Both teams measure from the detector's +y, which is the image's only for as long as nobody has turned it.
    if instrument.upper().startswith("HMI"):
        roll, slack = 180.0, 5.0
    elif instrument.upper() == "PHI":
        roll, slack = image.card("crota"), 1.0
    else:
        raise InputError(f"{image.name} is from {instrument!r:.40}, whose azimuth convention is unknown. {_ADVICE}")
    found = np.degrees(np.arctan2(turn[1, 0], turn[0, 0]))
    if np.linalg.det(turn) < 0 or (roll is not None and abs((found - roll + 180) % 360 - 180) > slack):
        raise InputError(
            f"{image.name} seems to have been turned or mirrored since it was taken: its roll is {found:.1f} degrees, "
            f"and the detector's is {roll or 0:.1f}. Its azimuth convention is therefore unknown. {_ADVICE}"
        )
    return "+y ccw"


def axes(image: Image, smap: GenericMap, convention: str | None) -> np.ndarray:
    """Return a matrix whose columns are the (west, north) directions of azimuths of 0 and 90 degrees."""
    turn = _wcs.pixel_matrix(smap)
    turn /= np.linalg.norm(turn, axis=0)
    words = re.findall(r"[^\s,]+", str(convention or _own_convention(image, turn)).lower())
    if len(words) != 2 or words[0] not in _ON_IMAGE | _ON_SKY or words[1] not in ("ccw", "cw"):
        raise InputError(f"The azimuth convention {convention!r} is unknown. {_ADVICE}")
    x, y = (_ON_IMAGE | _ON_SKY)[words[0]]
    sense = 1 if words[1] == "ccw" else -1
    return (turn if words[0] in _ON_IMAGE else np.eye(2)) @ np.array([[x, -sense * y], [y, sense * x]])


def resolved(images: Mapping[str, Image], ambiguous: bool | None) -> tuple[np.ndarray, bool]:
    """Return the azimuth in radians, with the record's disambiguation applied, and whether it is still ambiguous."""
    angle = _segments.radians(images["azimuth"])
    # An inversion gives half a circle. A whole one, as in a SHARP, has had its disambiguation applied already.
    whole_circle = np.nanmax(angle) - np.nanmin(angle) > np.radians(182)
    # So has a small cut-out of one that spans less, but reaches beyond 180 degrees.
    if "disambig" in images and not whole_circle and np.nanmax(angle) < np.radians(182):
        # As in the SHARP pipeline: the radial-acute bit for the full disk, the lowest for a patch solved by itself.
        bit = 0 if images["disambig"].card("ambpatch") == 1 else 2
        angle += np.float32(np.pi) * (np.nan_to_num(images["disambig"].pixels()).astype(np.int16) >> bit & 1)
    return angle, not (whole_circle or "disambig" in images) if ambiguous is None else bool(ambiguous)
