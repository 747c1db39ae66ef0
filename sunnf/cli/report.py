"""Draw a one-page summary of a cube or a shell."""

import argparse

from sunnf._text import printable
from sunnf.cli import _arguments
from sunnf.cli._results import open_sampled

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument(
        "file", type=_arguments.path, metavar="FILE", help="a saved cube, shell or neural field, or a GX Simulator box"
    )
    _arguments.add_output(parser, f"the picture: {', '.join(_SUFFIXES)}", default="report.png")
    parser.add_argument("--title", help="the heading (default: the region, the time and the method)")


def run(args: argparse.Namespace) -> None:
    """Write the picture."""
    from matplotlib.figure import Figure

    from sunnf._files import atomic_write, check_output
    from sunnf.exceptions import InputError

    if args.output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot draw to {args.output}; expected a name that ends in {', '.join(_SUFFIXES)}.")
    check_output(args.output, overwrite=args.overwrite)
    cube = open_sampled(args.file)

    from sunnf.visualization import report

    figure = report(cube, title=args.title, figure=Figure())
    with atomic_write(args.output, overwrite=args.overwrite) as temporary:
        figure.savefig(temporary, dpi=150)
    print(f"Wrote {printable(args.output)}")
