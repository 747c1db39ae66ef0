"""Images from FITS files and SunPy maps: the header at once, and the pixels only when they are asked for."""

from __future__ import annotations

import hashlib
import math
import os
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import astropy.units as u
import numpy as np

from sunnf.exceptions import FileFormatError, InputError
from sunnf.io import _sources
from sunnf.io._fits import BLOCK, TABLE_CARDS, Unit, unpacked
from sunnf.io.identify import other_than_fits

if TYPE_CHECKING:
    from sunpy.map import GenericMap

__all__ = ["FitsImage", "Image", "MapImage", "each", "inputs", "parse_unit"]

_Result = TypeVar("_Result")

# Spellings that astropy does not know, or takes for something else. Bifrost's tesla is the FITS logical T.
_UNITS = {"gauss": u.G, "g": u.G, "mx/cm^2": u.G, "mx/cm2": u.G, "tesla": u.T, "t": u.T, "true": u.T}
_UNITS |= {"degree": u.deg, "degrees": u.deg, "deg": u.deg, "radian": u.rad, "radians": u.rad}
# Tools that fold the case of units turn megametres into millimetres.
_UNITS |= {"mm": u.Mm}


def _value(value: Any) -> Any:
    """Return a card's value, or None if it holds nothing: JSOC writes missing values as nan."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return None if value.strip().lower() in ("", "nan") else value.strip()
    if isinstance(value, int) and abs(value) > 2**63:
        return float(value)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def parse_unit(text: object) -> u.UnitBase:
    """Return the unit that a card names. One that is unknown converts to no other."""
    return _UNITS.get(str(text).strip().lower()) or u.Unit(str(text)[:68], parse_strict="silent")


class Image:
    """A header, and pixels that are read on demand."""

    #: What messages call the image.
    name: str
    #: The file, if there is one.
    path: Path | None = None
    #: The shape of the array of pixels.
    shape: tuple[int, ...]
    _header: Mapping[str, Any]

    def card(self, key: str, default: Any = None) -> Any:
        """Return the value of a card by its lower-case key, or ``default`` if it is absent, blank or unreadable."""
        value = _value(self._header.get(key))
        return default if value is None else value

    def number(self, key: str, default: float | None = None) -> float:
        """Return the value of a card that must be a number."""
        value = self.card(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e30:
            raise FileFormatError(
                f"{self.name} has {key.upper()} = {value!r:.30}; expected a number. Use the header as it was "
                "published. From JSOC, export with the protocol 'fits' and not 'as-is'."
            )
        return float(value)

    @cached_property
    def cards(self) -> dict[str, Any]:
        """Every card that has a value, with lower-case keys."""
        keys = (key.lower() for key in self._header if key)
        return {key: value for key in keys if not TABLE_CARDS.fullmatch(key) and (value := self.card(key)) is not None}

    @property
    def unit(self) -> u.UnitBase | None:
        """The unit of the values, if the header states one."""
        return None if (text := self.card("bunit")) is None else parse_unit(text)

    def steps(self) -> np.ndarray:
        """Return the signed steps along a row and along a column, in the header's units. It may be mirrored only."""
        pairs = [f"{i}_{j}" for i in "12" for j in "12"]
        if self.card("cd1_1") is not None and self.card("pc1_1") is None:
            steps, turn = [1.0, 1.0], [self.number(f"cd{pair}", 0) for pair in pairs]
        else:
            steps, angle = [self.number(f"cdelt{i}") for i in "12"], math.radians(self.number("crota2", 0))
            defaults = math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
            turn = [self.number(f"pc{pair}", default) for pair, default in zip(pairs, defaults, strict=True)]
        signed = np.multiply(steps, turn[::3])
        if not signed.all() or max(map(abs, turn[1:3])) > 1e-6 * max(map(abs, turn)):
            raise InputError(
                f"{self.name} is turned, or has pixels of no size; expected rows along its first axis. Check CDELT, "
                "CROTA2 and PC."
            )
        return signed

    def pixels(self) -> np.ndarray:
        """Return a new float32 array of the values, with NaN where one is missing."""
        raise NotImplementedError

    def sha256(self) -> str:
        """Return the hash of the file, or of a map's pixels."""
        raise NotImplementedError

    def _floats(self, raw: np.ndarray, scale: float = 1.0, zero: float = 0.0) -> np.ndarray:
        values = np.empty(raw.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            if zero:
                np.add(raw * np.float64(scale), zero, out=values, casting="unsafe")
            else:
                np.multiply(raw, scale, out=values, casting="unsafe")
        blank = self.card("blank", self.card("zblank"))
        if isinstance(blank, int) and (blank or raw.dtype.kind != "f"):
            values[raw == blank] = np.nan
        return values


def each(job: Callable[[Image], _Result], images: Iterable[Image]) -> list[_Result]:
    """Return the results of a job on each image. Only for large ones do threads gain more than they cost."""
    images = list(images)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return list((pool.map if any(math.prod(image.shape) > 10**6 for image in images) else map)(job, images))


def inputs(images: Iterable[Image]) -> list[dict[str, str]]:
    """Return the names and the hashes that a result's provenance lists."""
    return each(lambda image: {"name": image.name, "sha256": image.sha256()}, images)


class MapImage(Image):
    """A SunPy map as an `Image`."""

    def __init__(self, smap: GenericMap, name: str) -> None:
        self.name, self.shape, self._header, self._map = name, smap.data.shape, smap.meta, smap

    def pixels(self) -> np.ndarray:
        """Return the values, with NaN where the map is masked."""
        values = self._floats(np.asarray(self._map.data))
        for mask in (self._map.mask, getattr(self._map.data, "mask", None), np.isinf(values)):
            if mask is not None:
                values[np.broadcast_to(mask, self.shape).astype(bool)] = np.nan
        return values

    def sha256(self) -> str:
        """Return the hash of the pixels."""
        return hashlib.sha256(self.pixels().data).hexdigest()


class FitsImage(Image):
    """The first image of a FITS file, which may be tile-compressed, gzipped or bzipped."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.name, self.path = path.name, path
        with unpacked(path) as file:
            if other := other_than_fits(file.read(BLOCK)):
                raise FileFormatError(f"{path} is {other}.")
            file.seek(0)
            #: Where the values lie, and how they are stored.
            self.stored = Unit(file, path)
            self._header = self.stored.header
            if not self.stored.shape:
                self.stored = Unit(file, path)
                self._header = ChainMap(self.stored.header, self._header)  # type: ignore[arg-type]
        if self.stored.table:
            raise FileFormatError(f"{path} is a FITS table; expected an image.")
        self.shape = self.stored.shape

    def pixels(self) -> np.ndarray:
        """Return the values, scaled as the header says."""
        with unpacked(self.path) as file:
            raw = self.stored.values(file)
            # The checksum of a packed stream is compared at its end.
            file.seek(file.tell() + 2**24)
        values = self._floats(raw, self.number("bscale", 1), self.number("bzero", 0))
        if raw.dtype.kind == "f":
            values[np.isinf(values)] = np.nan
        return values

    def planes(self, layers: Sequence[int], factor: float) -> Iterator[np.ndarray]:
        """Yield planes of a cube as float32, scaled as the header says and by a factor."""
        scale, zero = factor * self.number("bscale", 1), factor * self.number("bzero", 0)
        with unpacked(self.path) as file:
            for raw in self.stored.planes(file, layers):
                yield self._floats(raw, scale, zero)

    def sha256(self) -> str:
        """Return the hash of the file."""
        return _sources.sha256(self.path)
