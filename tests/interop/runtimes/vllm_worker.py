"""Opens folders in vLLM. It runs in vLLM's environment.

Usage: vllm_worker.py load|score PROCESSES FOLDER...

`load` needs no GPU: vLLM's own code parses the config, matches the layers, picks its kernels for an
H100 and loads the weights into main memory. `score` starts the whole engine on a GPU and gives its
log-probabilities for TOKENS. The answer is written to FOLDER.load or FOLDER.score, as JSON.
"""

import contextlib
import ctypes
import gc
import json
import multiprocessing.connection
import os
import shutil
import signal
import sys
import traceback
import zlib
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
os.environ["VLLM_NO_USAGE_STATS"] = "1"
os.environ["VLLM_HOST_IP"] = "127.0.0.1"
os.environ["VLLM_USE_DEEP_GEMM"] = os.environ["VLLM_USE_FLASHINFER_SAMPLER"] = "0"
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # CUDA must not start before a fork.

import torch

TOKENS = list(range(130, 162))
MOST_SECONDS = 600
ENGINE = {
    "skip_tokenizer_init": True,
    "enforce_eager": True,
    "max_model_len": 64,
    "max_num_seqs": 1,
    "max_num_batched_tokens": 64,
    "enable_prefix_caching": False,
}
# vLLM makes these for every quantized model, and fills them itself.
NOT_STORED = ("q_scale", "k_scale", "v_scale", "prob_scale", "zero_point", "g_idx", "sort_indices")
NOT_STORED += ("input_global_scale", "weight_shape")


class InMainMemory(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, arguments=(), options=None):
        options = dict(options or {})
        if "device" in options and str(options["device"]) != "meta":
            options["device"] = "cpu"
        return function(*arguments, **options)


class Idle:
    """In place of CUDA's streams and events, which some layers make and only inference uses."""

    def __init__(self, *_, **__):
        pass


def pose_as_h100():
    """vLLM's libraries link to the driver, which the CUDA toolkit has a stub of."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    ctypes.CDLL(toolkit / "lib64/stubs/libcuda.so", ctypes.RTLD_GLOBAL)
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform
    from vllm.platforms.interface import DeviceCapability

    class H100(NonNvmlCudaPlatform):
        dist_backend = "gloo"
        get_device_capability = classmethod(lambda *_, **__: DeviceCapability(9, 0))
        get_device_name = classmethod(lambda *_, **__: "NVIDIA H100")
        get_device_total_memory = classmethod(lambda *_, **__: 80 << 30)
        num_compute_units = classmethod(lambda *_, **__: 132)
        is_pin_memory_available = classmethod(lambda *_: False)

    vllm.platforms.current_platform = H100()
    card = SimpleNamespace(name="NVIDIA H100", major=9, minor=0, multi_processor_count=132)
    torch.cuda.get_device_properties = lambda *_, **__: card
    torch.cuda.Stream = torch.cuda.Event = Idle
    torch.cuda.current_device = torch.accelerator.current_device_index = lambda: 0


def poison(parameter):
    """All bits set: NaN in every float type, and no row of real codes."""
    parameter.data.reshape(-1).view(torch.uint8).fill_(255)


def is_unloaded(parameter):
    if parameter.is_floating_point():
        return bool(parameter.float().isnan().any())
    rows = torch.atleast_2d(parameter.data).contiguous().view(torch.uint8)
    return parameter.numel() > 0 and bool((rows == 255).all(-1).any())


def kernels_of(model):
    names = set()
    for module in model.modules():
        method = getattr(module, "quant_method", None)
        if type(method).__name__.endswith("MoEMethod"):
            names.add(type(method).__name__)
        for attribute in ("kernel", "linear_kernel"):
            if kernel := getattr(getattr(module, "scheme", None), attribute, None):
                names.add(type(kernel).__name__)
    return sorted(names)


def load(folder):
    from vllm import EngineArgs, distributed
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader import get_model_loader
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype

    config = EngineArgs(str(folder), **ENGINE).create_engine_config()
    with set_current_vllm_config(config), InMainMemory():
        distributed.init_distributed_environment(1, 0, f"file://{folder}.store", 0, "gloo")
        distributed.initialize_model_parallel(1, 1)
        with set_default_torch_dtype(config.model_config.dtype):
            model = initialize_model(config)
            parameters = {n: p for n, p in model.named_parameters() if not n.endswith(NOT_STORED)}
            for parameter in parameters.values():
                poison(parameter)
            get_model_loader(config.load_config).load_weights(model, config.model_config)
    return {
        "kernels": kernels_of(model),
        "unloaded": [name for name, p in parameters.items() if is_unloaded(p)],
        # Of several global scales in a fused layer, vLLM uses one for all parts.
        "mis_scaled": [
            name
            for name, p in parameters.items()
            if name.endswith(("w13_weight_global_scale", ".weight_global_scale"))
            and bool((p.amax(-1) != p.amin(-1)).any())
        ],
        "digests": {
            f"{name} {p.dtype}": zlib.crc32(p.data.reshape(-1).view(torch.uint8).numpy())
            for name, p in parameters.items()
        },
    }


def score(folder):
    from triton.runtime import Autotuner
    from vllm import LLM, SamplingParams
    from vllm.distributed import cleanup_dist_env_and_memory
    from vllm.v1.worker import gpu_worker

    cleanup_dist_env_and_memory()  # Of the folder before.
    # These only compile kernels ahead of their first use.
    gpu_worker.kernel_warmup = gpu_worker.warmup_kernels = lambda *_, **__: None
    # Trying every variant of a kernel for its speed takes minutes.
    Autotuner.prune_configs = lambda tuner, _: tuner.configs[:1]
    engine = LLM(
        str(folder),
        **ENGINE,
        max_logprobs=-1,
        gdn_prefill_backend="triton",  # The usual one is compiled with nvcc for minutes.
        language_model_only=True,
        gpu_memory_utilization=0.02,
        kv_cache_memory_bytes=1 << 28,
    )
    wanted = SamplingParams(max_tokens=1, prompt_logprobs=-1, detokenize=False)
    (answer,) = engine.generate({"prompt_token_ids": TOKENS}, wanted, use_tqdm=False)
    rows = [[row[token].logprob for token in sorted(row)] for row in answer.prompt_logprobs[1:]]
    return {"kernels": engine.apply_model(kernels_of)[0], "log_probabilities": rows}


def report(work, folders):
    import vllm

    for folder in folders:
        signal.alarm(MOST_SECONDS)
        with Path(f"{folder}.log").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        try:
            result = work(folder)
        except Exception as error:
            traceback.print_exc()
            result = {"error": f"{type(error).__name__}: {error}"}
        result["version"] = vllm.__version__
        Path(f"{folder}.{work.__name__}").write_text(json.dumps(result))
    os._exit(0)


def main():
    mode, processes, *names = sys.argv[1:]
    folders = [Path(name) for name in names]
    # What is imported before a fork is imported once, but it must not start CUDA.
    if mode == "load":
        pose_as_h100()
        import vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors
        import vllm.v1.worker.gpu_worker  # noqa: F401
    from vllm import LLM  # noqa: F401
    from vllm.model_executor.models import registry

    registry._run_in_subprocess = lambda inspect: inspect()
    batches = {}
    for folder in folders:
        batches.setdefault(folder if mode == "load" else folder.parent, []).append(folder)
    running = []
    for batch in batches.values():
        if mode == "load":
            with contextlib.suppress(Exception):  # The folder's own process reports the failure.
                (name,) = json.loads((batch[0] / "config.json").read_text())["architectures"]
                registry.ModelRegistry.models[name].load_model_cls()
        while len(running) >= int(processes):
            multiprocessing.connection.wait([process.sentinel for process in running])
            running = [process for process in running if process.is_alive()]
        gc.freeze()
        work = {"load": load, "score": score}[mode]
        running.append(
            multiprocessing.get_context("fork").Process(target=report, args=(work, batch))
        )
        running[-1].start()
    for process in running:
        process.join()


if __name__ == "__main__":
    main()
