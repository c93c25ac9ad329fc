"""The devices that a model can be loaded on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, takewhile

from unity_ggml.native_loader.library import c_text, library, text


@dataclass(frozen=True)
class Device:
    name: str
    """What `device=` takes: "cpu", or a back end and a number, as in "cuda:0"."""
    description: str
    free_bytes: int
    """For the CPU, the same as the total."""
    total_bytes: int


def list_devices() -> list[Device]:
    """Returns the CPU, and then each GPU that this build can use."""
    devices, found = list[Device](), library().unity_device()
    while True:
        library().unity_device_get(len(devices), found)
        if found.name is None:
            return devices
        description = text(found.description).strip()
        devices.append(Device(text(found.name), description, found.free_bytes, found.total_bytes))


def built_back_ends() -> list[str]:
    """Returns "cpu", and those of "cuda", "metal" and "vulkan" that this build has."""
    return texts_until_null(library().unity_back_end)


def check_device(device: str) -> None:
    """Raises what loading a model on `device` would, if there is no such device."""
    if not isinstance(device, str):
        raise TypeError(f"`device` must be a str such as 'cuda:0', not {type(device).__name__}")
    library().unity_device_check(c_text(device))


def texts_until_null(text_at: Callable[[int], bytes]) -> list[str]:
    """Returns the strings that a C function gives for 0, 1 and so on, until it gives NULL."""
    return [text(each) for each in takewhile(bool, map(text_at, count()))]
