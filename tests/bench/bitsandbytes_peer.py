"""Times bitsandbytes' NF4 on the weights of kernel-bench. It needs PyTorch with CUDA."""

import statistics

import bitsandbytes
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit


def encode(weights):
    return quantize_4bit(weights, blocksize=64, quant_type="nf4")


def analyze(weights):
    errors = weights.float() - dequantize_4bit(*encode(weights)).float()
    return errors.square().sum(), errors.abs().max(), torch.histc(errors, 128, -0.02, 0.02)


def median_seconds(work, weights):
    work(weights)
    times = []
    for _ in range(15):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work(weights)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times)


def main():
    weights = (torch.randn(2**28, device="cuda") * 0.02).bfloat16()
    print(f"{torch.cuda.get_device_name()}; bitsandbytes {bitsandbytes.__version__}")
    for work in (encode, analyze):
        speed = weights.numel() / median_seconds(work, weights) / 1e9
        print(f"{work.__name__}: {speed:.1f} G weights/s")


if __name__ == "__main__":
    main()
