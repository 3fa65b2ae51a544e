"""Shows JAX the emulated GPU. `warpreel record` puts this file among JAX's plugins."""

import importlib


def initialize() -> None:
    # JAX skips its CUDA backend unless it finds a device file of NVIDIA's kernel driver.
    hardware = importlib.import_module("jax._src.hardware_utils")
    vars(hardware)["has_visible_nvidia_gpu"] = lambda: True
