"""
A field between its nodes: linear or cubic interpolation on three axes, each of which may be uneven or periodic.

The cubic is the Hermite spline whose slopes on the nodes are second-order differences (third-order on the faces), so
its gradient is continuous. Nothing here depends on what the three coordinates mean.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from sunnf._memory import require_memory
from sunnf._simd import KERNEL, inline, load4, load8, load16, store, triple, vector, widen
from sunnf.exceptions import InputError
from sunnf.fieldlines._box import periods
from sunnf.fieldlines._threads import batches, in_threads
from sunnf.grid import Grid

#: A row of `Mesh.axes`. A periodic axis has its faces at infinity, and any other has a period of zero.
_AXIS = np.dtype(
    [(name, "f8") for name in ("low", "high", "origin", "period", "frequency", "bins_per_unit", "last_bin")]
    + [(name, "i8") for name in ("first_bin", "even")]
)
#: A row of `Mesh.cells`. ``offset`` is this axis's share of the index in `Mesh.values` at which the stencil starts.
_CELL = np.dtype([("left", "f8"), ("right", "f8"), ("inverse_width", "f8"), ("offset", "i8")])
#: Where a point lies: for each axis, its row in `Mesh.cells` and the fraction of that cell.
PLACE = np.dtype([(name, "u8") for name in "ijk"] + [(name, "f8") for name in ("tx", "ty", "tz")])
#: The guide stops refining for a cell that is this many times thinner than the mean.
_THINNEST = 32


class Mesh(NamedTuple):
    """A vector field laid out for the kernels. `pack` makes one."""

    #: The field as a flat (z, y, x, component) array, with ghost nodes on periodic axes.
    values: np.ndarray
    #: The distances in ``values`` between rows and between layers.
    row: int
    layer: int
    axes: np.ndarray
    #: For each of an axis's even bins, the row in ``cells`` of the cell in which the bin begins.
    guide: np.ndarray
    cells: np.ndarray
    #: For each cell, the cubic's weights as a (power of the fraction of the cell, node of the stencil) matrix.
    weights: np.ndarray
    cubic: bool


def _hermite_weights(nodes: np.ndarray, cells: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the (cell, power, node) weights of the four nodes from each start."""
    # Any four neighbours differ in their index modulo 4, so four columns hold the response to every node.
    basis = np.eye(4)[np.arange(nodes.size) % 4]
    slopes = np.gradient(basis, nodes, axis=0)
    for end, near in ((0, slice(None, 4)), (-1, slice(-4, None))):
        span = np.ptp(nodes[near])
        slopes[end] = np.linalg.solve(np.vander((nodes[near] - nodes[end]) / span), basis[near])[-2] / span
    width = np.diff(nodes)[cells, None]
    rise, left, right = basis[cells + 1] - basis[cells], slopes[cells] * width, slopes[cells + 1] * width
    powers = np.stack([basis[cells], left, 3 * rise - 2 * left - right, left + right - 2 * rise], axis=1)
    return np.take_along_axis(powers, (starts[:, None, None] + np.arange(4)) % 4, axis=2)


def _guide(edges: np.ndarray) -> np.ndarray:
    """Return the cell in which each bin begins, with bins that are the cells or, if uneven, far finer than they."""
    widths = np.diff(edges)
    if np.ptp(widths) < 1e-7 * widths.min() / widths.size:
        return np.arange(widths.size)
    bins = 16 * int(min(np.ptp(edges) / widths.min(), _THINNEST * widths.size))
    return np.searchsorted(edges, np.linspace(edges[0], edges[-1], bins, endpoint=False), "right") - 1


def _interleave(b: np.ndarray, ghosts: list[int]) -> tuple[np.ndarray, list[int]]:
    """Return `Mesh.values` and its strides along x, y and z. ``ghosts`` counts the nodes before each axis's first."""
    sizes = b.shape[:0:-1]
    nx, ny, nz = (n + 3 if ghost else max(n, 4) for n, ghost in zip(sizes, ghosts, strict=True))
    require_memory(3.0 * nx * ny * nz * b.itemsize, "A working copy of the field", "Crop or rebin the cube.")
    # The widest load reads four values past its stencil.
    values = np.zeros(3 * nx * ny * nz + 4, b.dtype)
    box = values[:-4].reshape(nz, ny, nx, 3)
    inner = box[*(slice(ghost, ghost + n) for n, ghost in zip(sizes[::-1], ghosts[::-1], strict=True))]

    def copy(layers: slice) -> None:
        for component in range(3):
            inner[layers, :, :, component] = b[component, layers]

    list(in_threads(copy, batches(sizes[2], 1 + 30_000 // (nx * ny))))
    for axis, n in enumerate(sizes):
        if ghosts[axis]:
            planes = np.moveaxis(box, 2 - axis, 0)
            for ghost in (0, n + 1, n + 2):
                planes[ghost] = planes[1 + (ghost - 1) % n]
    return values, [3, 3 * nx, 3 * nx * ny]


def pack(b: np.ndarray, axes: tuple[np.ndarray, ...], repeats: tuple[float, ...], cubic: bool) -> Mesh:
    """Lay out a (3, nz, ny, nx) field on its x, y and z axes. An axis that does not repeat has a period of zero."""
    ghosts = [int(period > 0) for period in repeats]
    values, strides = _interleave(b, ghosts)
    records, guides, tables, weights = [], [], [], []
    first_bin = first_cell = 0
    for nodes, period, ghost, stride in zip(axes, repeats, ghosts, strides, strict=True):
        low, high = (-np.inf, np.inf) if ghost else nodes[[0, -1]]
        cells = np.arange(nodes.size - 1 + ghost) + ghost
        if ghost:
            turns, index = np.divmod(np.arange(-1, nodes.size + 2), nodes.size)
            nodes = nodes[index] + turns * period
        edges = nodes[cells[0] : cells[-1] + 2]
        starts = np.clip(cells - 1, 0, max(nodes.size - 4, 0))
        table = np.empty(cells.size, _CELL)
        table["left"], table["inverse_width"] = edges[:-1], 1 / np.diff(edges)
        # No position compares as beyond NaN, so the search always stops at the last cell.
        table["right"] = np.append(edges[1:-1], np.nan)
        table["offset"] = stride * (starts if cubic else cells)
        guide = _guide(edges) + first_cell
        bins = (guide.size / np.ptp(edges), guide.size - 1, first_bin, guide.size == cells.size)
        records.append((low, high, edges[0], period, 1 / period if ghost else 0, *bins))
        first_bin, first_cell = first_bin + guide.size, first_cell + cells.size
        guides.append(guide)
        tables.append(table)
        weights.append(_hermite_weights(nodes, cells, starts))
    return Mesh(
        values,
        strides[1],
        strides[2],
        np.array(records, _AXIS),
        np.concatenate(guides).astype(np.uint32),
        np.concatenate(tables),
        np.ascontiguousarray(np.concatenate(weights), b.dtype),
        cubic,
    )


def pack_box(b: np.ndarray, grid: Grid, cubic: bool) -> Mesh:
    """Lay out a field in a Cartesian box."""
    if grid.shape[0] < 2:
        raise InputError("The cube has one layer; expected at least two. Extrapolate it to some height first.")
    return pack(b, grid.axes, periods(grid), cubic)


@inline
def _find_cell(mesh: Mesh, direction: int, position: float) -> tuple[np.uintp, float]:
    """Return the row in ``mesh.cells`` of the cell at a position, or of the nearest, and the fraction of that cell."""
    axis = mesh.axes[direction]
    if axis.period > 0:
        position -= axis.period * np.floor((position - axis.origin) * axis.frequency)
    bins = (position - axis.origin) * axis.bins_per_unit
    # Written so that NaN too gives a bin that exists.
    whole = bins if bins > 0 else 0.0
    whole = np.floor(whole if whole < axis.last_bin else axis.last_bin)
    index = np.uintp(mesh.guide[np.uintp(axis.first_bin + int(whole))])
    if axis.even:
        return index, bins - whole
    while position >= mesh.cells[index].right:
        index += np.uintp(1)
    return index, (position - mesh.cells[index].left) * mesh.cells[index].inverse_width


@inline
def locate(mesh: Mesh, point: Any, place: Any) -> None:
    """Fill in the `PLACE` of a point."""
    place.i, place.tx = _find_cell(mesh, 0, point[0])
    place.j, place.ty = _find_cell(mesh, 1, point[1])
    place.k, place.tz = _find_cell(mesh, 2, point[2])


@inline
def _linear(mesh: Mesh, at: int, tx: float, ty: float, tz: float) -> Any:
    a, b = load8(mesh.values, at), load8(mesh.values, at + mesh.row)
    c, d = load8(mesh.values, at + mesh.layer), load8(mesh.values, at + mesh.layer + mesh.row)
    lower, upper = a + (b - a) * ty, c + (d - c) * ty
    pair = lower + (upper - lower) * tz
    return widen(triple(pair, 0) + (triple(pair, 1) - triple(pair, 0)) * tx)


@inline
def _cubic_weights(mesh: Mesh, cell: int, t: float) -> tuple[Any, Any]:
    """Return the weights of four nodes in the value and in its derivative."""
    at = 16 * np.intp(cell)
    c0, c1 = load4(mesh.weights, at), load4(mesh.weights, at + 4)
    c2, c3 = load4(mesh.weights, at + 8), load4(mesh.weights, at + 12)
    return ((c3 * t + c2) * t + c1) * t + c0, ((c3 * t * 3.0 + c2 + c2) * t + c1) * mesh.cells[cell].inverse_width


@inline
def _mix(w: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * w[0] + b * w[1] + c * w[2] + d * w[3]


@inline
def _along_y(mesh: Mesh, at: int, value: Any, slope: Any) -> tuple[Any, Any]:
    a, b = load16(mesh.values, at), load16(mesh.values, at + mesh.row)
    c, d = load16(mesh.values, at + 2 * mesh.row), load16(mesh.values, at + 3 * mesh.row)
    return _mix(value, a, b, c, d), _mix(slope, a, b, c, d)


@inline
def _along_x(w: Any, row: Any) -> Any:
    return widen(_mix(w, triple(row, 0), triple(row, 1), triple(row, 2), triple(row, 3)))


@inline
def interpolate(mesh: Mesh, place: Any) -> tuple[Any, Any, Any, Any]:
    """Return the field at a `PLACE`, and its derivatives along the three axes, which are zero unless it is cubic."""
    i, j, k, tx, ty, tz = place.i, place.j, place.k, place.tx, place.ty, place.tz
    at = mesh.cells[i].offset + mesh.cells[j].offset + mesh.cells[k].offset
    if not mesh.cubic:
        zero = vector(0.0, 0.0, 0.0, 0.0)
        return _linear(mesh, at, tx, ty, tz), zero, zero, zero
    (wx, sx), (wy, sy), (wz, sz) = _cubic_weights(mesh, i, tx), _cubic_weights(mesh, j, ty), _cubic_weights(mesh, k, tz)
    (a, da), (b, db) = _along_y(mesh, at, wy, sy), _along_y(mesh, at + mesh.layer, wy, sy)
    (c, dc), (d, dd) = _along_y(mesh, at + 2 * mesh.layer, wy, sy), _along_y(mesh, at + 3 * mesh.layer, wy, sy)
    row, row_dy, row_dz = _mix(wz, a, b, c, d), _mix(wz, da, db, dc, dd), _mix(sz, a, b, c, d)
    return _along_x(wx, row), _along_x(sx, row), _along_x(wx, row_dy), _along_x(wx, row_dz)


@numba.njit(**KERNEL)
def _sample(mesh: Mesh, points: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(points)):
        locate(mesh, points[n], places[0])
        b, dx, dy, dz = interpolate(mesh, places[0])
        store(out, 16 * n, b)
        store(out, 16 * n + 4, dx)
        store(out, 16 * n + 8, dy)
        store(out, 16 * n + 12, dz)


def sample(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 3) field at (n, 3) points, and the (n, 3, 3) derivatives of component i along axis j."""
    out = np.empty((len(points), 4, 4))
    _sample(mesh, np.array(points, np.float64, order="C"), np.empty(1, PLACE), out)
    return out[:, 0, :3], out[:, 1:, :3].swapaxes(1, 2)
