"""Which device to compute on."""

import torch

from sunnf.exceptions import InputError


def choose_device(device: str | torch.device = "auto") -> torch.device:
    """Return the device that was asked for; "auto" takes CUDA when there is one."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = torch.device("meta")
    if chosen.type not in ("cpu", "cuda"):
        raise InputError(f"device is {device!r}; expected 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {device!r}, but torch sees {torch.cuda.device_count()} CUDA devices. Use 'cpu'.")
    return chosen
