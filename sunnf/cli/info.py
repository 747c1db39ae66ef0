"""Say what a result, a magnetogram, a synoptic map, a folder of records or a Bifrost run holds."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sunnf._text import printable
from sunnf.cli import _arguments, _source
from sunnf.cli._results import open_result


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument("paths", nargs="+", type=_arguments.path, metavar="PATH", help="a file, a folder or a pattern")


def _provenance(facts: dict[str, Any]) -> Iterator[str]:
    for key, value in sorted(facts.items(), key=str):
        if isinstance(value, dict):
            value = ", ".join(f"{name} = {item}" for name, item in value.items())
        elif isinstance(value, list):
            items = (" ".join(map(str, item.values())) if isinstance(item, dict) else str(item) for item in value)
            value = "".join(f"\n  {item}" for item in items)
        if str(value):
            yield f"{key}: {value}".replace(": \n", ":\n", 1)


def _describe(path: Path) -> Iterator[str]:
    import sunnf
    from sunnf.io.asdf import is_asdf
    from sunnf.io.magnetograms import find_records
    from sunnf.io.synoptic import find_synoptic

    if is_asdf(path) or path.suffix.lower() in (".asdf", ".sav"):
        found = open_result(path)
    elif _source.is_simulation(path):
        found = sunnf.read_bifrost(path)
    elif len(maps := find_synoptic(path)) > 1:
        yield "\n  ".join([f"{len(maps)} synoptic maps:", *(file.name for file in maps)])
        return
    elif maps:
        found = sunnf.read_synoptic(maps[0])
    elif len(records := find_records(path)) > 1:
        yield "\n  ".join([f"{len(records)} records:", *map(str, records)])
        return
    else:
        found = records[0].read()
    yield repr(found)
    if isinstance(found, sunnf.FieldCube | sunnf.FieldShell):
        yield str(found.quality)
    yield "\n".join(_provenance(getattr(found, "provenance", {})))


def run(args: argparse.Namespace) -> None:
    """Print a description of each path."""
    for path in args.paths:
        print(printable("\n\n".join([str(path), *filter(None, _describe(path))])), end="\n\n")
