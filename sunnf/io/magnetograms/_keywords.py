"""
The segments of a SHARP whose maps do not say which they are.

The header of every segment holds sums over the record's confident pixels. One assignment reproduces them all.
"""

from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from sunnf.io.images import Image

_KEYS = ("cmask", "usflux", "meanalp", "totusjh", "cdelt1", "rsun_ref")
#: A CEA record has this many segments.
_MOST = 11


def segments(images: Sequence[Image]) -> dict[str, Image]:
    """Return the images by segment, Br first, if they include both masks and give the header's keywords; else none."""
    if not 5 <= len(images) <= _MOST or len({image.shape for image in images}) > 1:
        return {}
    header = images[0].cards
    if not all(isinstance(header.get(key), int | float) for key in _KEYS):
        return {}
    pixels = {image: np.nan_to_num(image.pixels()) for image in images}
    found: dict[str, Image] = {}

    def find(names: tuple[str, ...], sums: Callable[..., Sequence[float]], *keys: str, within: float = 1e-3) -> bool:
        """Name the unnamed images whose sums are the header's, if no others' are."""
        stated = [value if isinstance(value := header.get(key), int | float) else np.nan for key in keys]
        choices = permutations([image for image in images if image not in found.values()], len(names))
        fitting = [choice for choice in choices if np.allclose(sums(*map(pixels.get, choice)), stated, within, 0)]
        if len(fitting) == 1:
            found.update(zip(names, fitting[0], strict=True))
        return len(fitting) == 1

    if not find(("conf_disambig", "bitmap"), lambda a, b: [((a >= 70) & (b >= 30)).sum()], "cmask", within=0):
        return {}
    rows, columns = np.nonzero((pixels[found["conf_disambig"]] >= 70) & (pixels[found["bitmap"]] >= 30))
    metres = np.radians(header["cdelt1"]) * header["rsun_ref"]

    def at(values: np.ndarray, north: int = 0, west: int = 0) -> np.ndarray:
        return values.take(np.ravel_multi_index((rows + north, columns + west), values.shape, "clip")).astype(float)

    def twist(bp: np.ndarray, bt: np.ndarray) -> list[float]:
        br = at(pixels[found["Br"]])
        helicity = br * (at(bt, 0, -1) - at(bt, 0, 1) - at(bp, 1) + at(bp, -1)) / (2 * metres)
        return [1e6 * helicity.sum() / (br**2).sum(), np.abs(helicity).sum()]

    def current_error(bp: np.ndarray, bt: np.ndarray) -> list[float]:
        error = np.linalg.norm([at(bt, 0, -1), at(bt, 0, 1), at(bp, 1), at(bp, -1)]) / 2
        return [error * 1e-4 * metres / (4e-7 * np.pi)]

    with np.errstate(all="ignore"):
        area = (100 * metres) ** 2
        whole = find(("Br",), lambda br: [np.abs(at(br)).sum() * area], "usflux")
        whole = whole and find(("Bp", "Bt"), twist, "meanalp", "totusjh")
        if whole and any(pixels[image].min() >= 0 for image in images if image not in found.values()):
            whole = find(("Br_err",), lambda error: [np.linalg.norm(at(error)) * area], "errvf")
            whole = whole and find(("Bp_err", "Bt_err"), current_error, "errusi", within=1e-4)
    order = ("Br", "Bp", "Bt", "Br_err", "Bp_err", "Bt_err", "conf_disambig", "bitmap")
    return {name: found[name] for name in order if name in found} if whole else {}
