"""Images between their pixels."""

import numpy as np


def sample(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, order: int = 3) -> np.ndarray:
    """Interpolate an image with a spline. The result is NaN outside it, and where the nearest pixel is NaN."""
    from scipy.ndimage import distance_transform_edt, map_coordinates

    inside = (rows > -0.5) & (rows < values.shape[0] - 0.5) & (columns > -0.5) & (columns < values.shape[1] - 0.5)
    points = np.array([rows[inside], columns[inside]])
    result = np.full(rows.shape, np.nan, values.dtype)
    missing = np.isnan(values)
    if missing.any():
        values = values[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
    smooth = map_coordinates(np.nan_to_num(values), points, order=order, mode="nearest")
    result[inside] = np.where(missing[tuple(np.rint(points).astype(int))], np.nan, smooth)
    return result
