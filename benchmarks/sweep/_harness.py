"""How a case is declared, and how it is measured. Peak memory is read from Linux's /proc."""

import ctypes
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

#: The cases by name, in the order of their declaration.
CASES = {}
#: A call is repeated until this many seconds have gone, and the shortest time counts.
PATIENCE = 1.5


@dataclass
class Case:
    prepare: Callable
    sizes: tuple
    is_command: bool


def case(name, sizes=("small", "usual", "large"), *, is_command=False):
    """
    Declare a feature. The function takes `Inputs`, does all that is not to be timed, and returns the call to time.

    It may return a pair instead, whose second call does the same job with plain code or a peer. Each call runs in an
    empty working folder. Import inside the function, so that other cases do not pay for it.
    """

    def declare(prepare):
        CASES[name] = Case(prepare, sizes, is_command)
        return prepare

    return declare


def command(name, sizes=("small", "usual", "large")):
    """Declare a use of ``sunnf``. The function takes `Inputs` and returns the arguments."""
    return case(f"sunnf {name}", sizes, is_command=True)


def _status(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextmanager
def _empty_folder(inputs):
    folder = tempfile.mkdtemp(dir=inputs.folder)
    try:
        with chdir(folder):
            yield
    finally:
        shutil.rmtree(folder)


def _call(call, inputs):
    """Return the seconds of one call, and the most memory that it added."""
    with _empty_folder(inputs):
        Path("/proc/self/clear_refs").write_text("5")
        before, start = _status("VmRSS"), time.perf_counter()
        call()
        return time.perf_counter() - start, _status("VmHWM") - before


def _run(arguments, inputs):
    """Return the seconds of one command, from start to exit, and its peak memory."""
    # A child's peak starts from the size of its parent, so a small process stands between.
    relay = "import os, sys; pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ); *_, s, use = os.wait4(pid, 0)"
    relay += "; print(use.ru_maxrss); sys.exit(s != 0)"
    words = [sys.executable, "-S", "-c", relay, sys.executable, "-m", "sunnf", *map(str, arguments)]
    with _empty_folder(inputs):
        start = time.perf_counter()
        printed = subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout
        return time.perf_counter() - start, 1024 * int(printed.split()[-1])


def _repeat(measure, subject, inputs):
    """Return the first time, the shortest time and the peak. A second run is spared if the first was long."""
    runs = [measure(subject, inputs)]
    # The allocator keeps what the first call freed, which would hide the second's peak.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    while sum(seconds for seconds, _ in runs[1:]) < PATIENCE and len(runs) < 8 and runs[0][0] < 20:
        runs.append(measure(subject, inputs))
    return runs[0][0], min(seconds for seconds, _ in runs), max(peak for _, peak in runs[1:] or runs)


def measure(name, inputs):
    """Return the figures of the one case that this process runs, or None if it made inputs."""
    declared = CASES[name]
    prepared = declared.prepare(inputs)
    os.sync()
    if inputs.made:
        return None
    if declared.is_command:
        return dict(zip(("first", "seconds", "peak"), _repeat(_run, prepared, inputs), strict=True))
    ours, plain = prepared if isinstance(prepared, tuple) else (prepared, None)
    figures = dict(zip(("first", "seconds", "peak"), _repeat(_call, ours, inputs), strict=True))
    if plain is not None:
        figures["plain"], figures["plain_peak"] = _repeat(_call, plain, inputs)[1:]
    return figures
