"""The memory into which the engine writes weights. The engine owns it."""

import ctypes
import mmap
from types import SimpleNamespace

import torch


class IpcHandle(ctypes.Structure):
    """CUipcMemHandle"""

    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


def host_slot(descriptor: int) -> torch.Tensor:
    return torch.frombuffer(mmap.mmap(descriptor, 0), dtype=torch.uint8)


def gpu_slot(handle: list[int], size: int) -> torch.Tensor | None:
    """None where the system has no CUDA IPC."""
    torch.zeros(1, device="cuda:0")  # Makes PyTorch's context the current one.
    address = ctypes.c_uint64()
    lazy_peer_access = 1
    if ctypes.CDLL("libcuda.so.1").cuIpcOpenMemHandle_v2(
        ctypes.byref(address), IpcHandle(tuple(handle)), lazy_peer_access
    ):
        return None
    array = {"shape": (size,), "typestr": "|u1", "data": (address.value, False), "version": 3}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device="cuda:0")
