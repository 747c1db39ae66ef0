"""Images between their pixels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def sample(images: Sequence[np.ndarray], rows: np.ndarray, columns: np.ndarray, order: int = 3) -> np.ndarray:
    """Interpolate images of one shape with a spline. The result is NaN outside, and where the nearest pixel is NaN."""
    from scipy.ndimage import distance_transform_edt, map_coordinates

    ny, nx = images[0].shape
    inside = (rows > -0.5) & (rows < ny - 0.5) & (columns > -0.5) & (columns < nx - 0.5)
    points = np.array([rows[inside], columns[inside]])
    nearest = tuple(np.rint(points).astype(int))
    results = np.full((len(images), *rows.shape), np.nan, np.float32)

    def one(values: np.ndarray, result: np.ndarray) -> None:
        smooth = values
        if order and (missing := np.isnan(values)).any():
            filled = values[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
            smooth = np.nan_to_num(filled, copy=False)
        found = values[nearest]
        if order:
            found = np.where(np.isnan(found), np.nan, map_coordinates(smooth, points, order=order, mode="nearest"))
        result[inside] = found

    with ThreadPoolExecutor(len(images)) as pool:
        list(pool.map(one, images, results))
    return results
