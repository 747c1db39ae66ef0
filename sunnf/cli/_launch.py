"""Commands that torchrun starts several times over."""

import os


def is_first_process() -> bool:
    """Return whether this process is the one that saves and prints."""
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or int(os.environ["RANK"]) == 0
