"""A model in an ARM build, under qemu."""

from tests.helpers.served_model import ServedModel
from tests.support import ROOT

CPU_OF_32_BITS = "cortex-a15"


def command_for(cpu):
    emulator, build = ("qemu-arm", "arm32") if cpu == CPU_OF_32_BITS else ("qemu-aarch64", "arm")
    return [emulator, "-cpu", cpu, ROOT / "build" / build / "native_loader" / "unity_serve"]


class EmulatedModel(ServedModel):
    def __init__(self, path, cpu, kernels=""):
        super().__init__(path, command_for(cpu), kernels)
