"""NF2's work around the steps of a fit, whose number hardly depends on the input, and the sampling of its result."""

from _harness import case, command
from _inputs import SHAPES

#: Few enough steps that the work before and after them shows.
STEPS = 200


def boundary_and_height(inputs):
    """Return the boundary of the usual cube of this size, and the top of that cube."""
    nz, ny, nx = SHAPES[inputs.size][1]
    magnetogram = inputs.region((ny, nx))
    return magnetogram, (nz - 1) * magnetogram.grid.dx


def neural_field(inputs):
    import sunnf

    def fit(path):
        sunnf.NF2(steps=STEPS).fit(*boundary_and_height(inputs)).save(path)

    return inputs.kept("neural_field.asdf", fit)


@case(f"NF2.fit, {STEPS} steps")
def fit(inputs):
    import sunnf

    solver, arguments = sunnf.NF2(steps=STEPS), boundary_and_height(inputs)
    return lambda: solver.fit(*arguments)


@case("NeuralField.sample")
def sample(inputs):
    import sunnf

    return sunnf.load(neural_field(inputs)).sample


@case("NeuralField(10^5 points)")
def at_points(inputs):
    import numpy as np

    import sunnf

    field = sunnf.load(neural_field(inputs))
    rng, grid = np.random.default_rng(0), field.grid
    points = np.stack([rng.uniform(axis[0], axis[-1], 100_000) for axis in grid.axes], axis=1) * grid.x.unit
    return lambda: field(points)


@command(f"extrapolate --steps {STEPS}")
def extrapolate(inputs):
    magnetogram, height = boundary_and_height(inputs)
    path = inputs.kept("boundary.asdf", magnetogram.save)
    return ["extrapolate", path, "--steps", STEPS, "--height", height, "-o", "out.asdf"]
