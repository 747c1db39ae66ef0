"""Moved to `sunnf.viewing`."""

from sunnf.viewing import View

__all__ = ["View"]
