"""
Write a plain tree, sealed by its digest.

`asdf.AsdfFile` starts every installed plug-in, which takes seconds beside SunPy. Our trees need only the standard's
tags for arrays, quantities and units, so PyYAML writes them. The tests hold the files to asdf and to the schemas.
"""

from collections.abc import Mapping
from typing import Any

import astropy.units as u
import numpy as np
import yaml

from sunnf._files import PathLike, atomic_write
from sunnf._version import __version__
from sunnf.exceptions import InputError
from sunnf.io.asdf import _tree
from sunnf.io.asdf._blocks import write_blocks
from sunnf.io.asdf._reader import parse_tree

_PREAMBLE = b"#ASDF 1.0.0\n#ASDF_STANDARD 1.6.0\n"


def _encode(content: dict[str, Any]) -> tuple[bytes, list[np.ndarray]]:
    """Return the text of a file, and the bytes of the arrays that it refers to."""
    blocks: list[np.ndarray] = []

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def tagged(dumper: Any, node: tuple[str, Any]) -> yaml.Node:
        return (dumper.represent_scalar if isinstance(node[1], str) else dumper.represent_mapping)(*node)

    def array(dumper: Any, values: np.ndarray) -> yaml.Node:
        blocks.append(values.reshape(-1).view(np.uint8))
        datatype = "bool8" if values.dtype == bool else values.dtype.name
        layout = {"source": len(blocks) - 1, "datatype": datatype, "byteorder": "little", "shape": list(values.shape)}
        return tagged(dumper, (f"{_tree.STANDARD}core/ndarray-1.1.0", layout))

    def quantity(dumper: Any, values: u.Quantity) -> yaml.Node:
        text, standard = _tree.spell_unit(values.unit)
        unit = f"{_tree.STANDARD}unit/unit-1.0.0" if standard else "tag:astropy.org:astropy/units/unit-1.0.0"
        value = float(values.value) if values.isscalar else values.value
        # asdf-astropy 0.8 knows no later version of this tag.
        return tagged(dumper, (f"{_tree.STANDARD}unit/quantity-1.2.0", {"unit": (unit, text), "value": value}))

    for kind, represent in ((tuple, tagged), (np.ndarray, array), (u.Quantity, quantity)):
        Dumper.add_representer(kind, represent)
    library = f"{_tree.STANDARD}core/software-1.0.0", {"name": "sunnf", "version": __version__}
    text = yaml.dump(
        (f"{_tree.STANDARD}core/asdf-1.1.0", {"asdf_library": library, _tree.ROOT: content}),
        Dumper=Dumper,
        version=(1, 1),
        tags={"!": _tree.STANDARD},
        explicit_start=True,
        explicit_end=True,
        default_flow_style=None,
        allow_unicode=True,
        encoding="utf-8",
    )
    return _PREAMBLE + text, blocks


def write_tree(tree: Mapping[str, Any], path: PathLike, *, kind: str, overwrite: bool = False) -> None:
    """
    Write a tree that `read_tree` reads. The file appears whole or not at all.

    Parameters
    ----------
    tree : mapping
        Dicts and lists of text, numbers, None, arrays and quantities. Tuples come back as lists.
    path : path-like
        The file to write.
    kind : str
        What the tree is.
    overwrite : bool
        Whether to replace a file that exists.
    """
    content = _tree.plain({**tree, "format_version": _tree.FORMAT_VERSION, "kind": kind})
    if kind == "cube":
        content["summary_digest"] = _tree.digest(content | {"b": None})
    content["digest"] = _tree.digest(content)
    text, blocks = _encode(content)
    try:
        # A file past the reader's limits must not take the place of a good one.
        parse_tree(text)
    except _tree.Refusal as error:
        raise InputError(f"Cannot save this {kind}: {error}.") from error
    with atomic_write(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        file.write(text)
        write_blocks(file, blocks)
