"""Training, applying and scoring a TFNO, and time series."""

from _harness import case, command

#: The (nz, ny, nx) of a synthetic run. "bifrost" is en024048_hion after the default thinning of its layers.
RUNS = {"small": (20, 45, 54), "usual": (50, 168, 168), "bifrost": (100, 504, 504)}
SIZES = tuple(RUNS)
SPLIT = {"train": [0, 1], "validation": [3], "test": [5]}


def run_folder(inputs):
    import sunnf

    return inputs.kept("training-run", lambda path: sunnf.synthetic.write_run(path, RUNS[inputs.size], 6))


def model_path(inputs):
    """Return the file of a default model that runs all five sweeps, as one from a long run does."""
    import sunnf

    def train(path):
        run = sunnf.read_bifrost(run_folder(inputs))
        model = sunnf.TFNO(epochs=1, split=SPLIT, device="cpu").fit(run)
        poloidal = model.operator.relaxation.poloidal
        poloidal[~poloidal.flatten(1).any(1)] = 1e-6
        model.save(path)

    return inputs.kept("model.asdf", train)


@case("TFNO.fit, 1 epoch of 2 snapshots", SIZES)
def fit(inputs):
    import sunnf

    run, method = sunnf.read_bifrost(run_folder(inputs)), sunnf.TFNO(epochs=1, split=SPLIT, device="cpu")
    return lambda: method.fit(run)


@case("TrainedModel.extrapolate", SIZES)
def extrapolate(inputs):
    """Pair with neuraloperator's bare network at the paper's sizes, which gives one component of the three."""
    import neuralop
    import torch

    import sunnf

    model, boundary = sunnf.load(model_path(inputs)), sunnf.read_bifrost(run_folder(inputs)).magnetogram(5)
    nz, ny, nx = RUNS[inputs.size]
    network = neuralop.models.TFNO((min(ny, 64), min(nx, 64)), 1, nz - 1, 64, rank=0.42)
    bz = torch.tensor(boundary.b.value[None, 2:])
    return lambda: model.extrapolate(boundary, device="cpu"), torch.no_grad()(lambda: network(bz))


@case("evaluate, 1 snapshot", SIZES)
def evaluate(inputs):
    import sunnf

    model, run = sunnf.load(model_path(inputs)), sunnf.read_bifrost(run_folder(inputs))
    return lambda: sunnf.evaluate(model, run)


def frames(inputs):
    """Three saved magnetograms of a region that grows."""
    import astropy.units as u
    import numpy as np

    def write(folder):
        folder.mkdir()
        mag = inputs.magnetogram
        for n in range(3):
            mag.replace(b=mag.b * np.float32(1 + 0.01 * n), elapsed=720 * n * u.s).save(folder / f"{n}.asdf")

    return sorted(inputs.kept("frames", write).iterdir())


def series_height(inputs):
    return inputs.magnetogram.grid.dx * inputs.magnetogram.shape[0] / 3


@case("extrapolate_series, 3 frames of 2 steps", ("small", "usual"))
def series(inputs):
    """All that a series costs besides its fits: reading, set-up, sampling, figures, saving and the plot."""
    import sunnf

    paths, height, solver = frames(inputs), series_height(inputs), sunnf.NF2(steps=2, device="cpu")
    return lambda: sunnf.extrapolate_series(paths, "out", height, rebin=2, solver=solver)


@command("train --epochs 1", ("small", "usual"))
def train_command(inputs):
    return ["train", run_folder(inputs), "--epochs", "1", "--device", "cpu", "-o", "model.asdf"]


@command("evaluate", ("small", "bifrost"))
def evaluate_command(inputs):
    return ["evaluate", model_path(inputs), run_folder(inputs), "-o", "scores"]


@command("series --effort 0.01", ("small", "usual"))
def series_command(inputs):
    options = ["--height", series_height(inputs), "--rebin", "2", "--effort", "0.01", "--device", "cpu"]
    return ["series", *frames(inputs), *options, "-o", "out"]
