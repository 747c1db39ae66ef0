"""Opening and saving the results that commands take and make."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Any

from sunnf.exceptions import OutputExistsError


def open_result(path: Path) -> Any:
    """Return the contents of a sunnf file, or the cube of a GX Simulator box."""
    import sunnf
    from sunnf.io.gx import is_idl_save

    return sunnf.read_gx_box(path) if is_idl_save(path) else sunnf.load(path)


def open_sampled(path: Path) -> Any:
    """Return what `open_result` does, but for a neural field its cube."""
    found = open_result(path)
    return found.sample() if hasattr(found, "evaluate") else found


def save_result(result: Any, path: Path, overwrite: bool) -> None:
    """Save the result of long work. If its name was taken meanwhile, keep it under a free one, and say so."""
    names = (path if n == 1 else path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(1))
    for name in names:
        if name == path or not name.exists():
            with suppress(OutputExistsError):
                result.save(name, overwrite=overwrite)
                break
    if name != path:
        raise OutputExistsError(f"{path} appeared while this job ran, and was left alone. The result is in {name}.")
