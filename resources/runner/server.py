"""The requests that the engine can make."""

import gc
import platform
from functools import partial

import torch
import transformers
from calibration import Calibration
from channel import Channel, Message, Refusal, first_line
from evaluation import Evaluation
from feed import Feed
from gains import Gains
from hessians import Hessians
from model_files import ModelFiles
from network import Network
from slot import gpu_slot, host_slot
from trial import try_export
from tuning import Tuning

if int(transformers.__version__.partition(".")[0]) < 5:
    raise ImportError(f"it has transformers {transformers.__version__}")


class Server:
    def __init__(self, channel: Channel, descriptor: int) -> None:
        self._channel = channel
        self._descriptor = descriptor
        self._feed: Feed | None = None
        self._opened: Network | None = None
        self._evaluation: Evaluation | None = None
        self._original_answer: tuple[str, int, str] | None = None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()

    @property
    def _network(self) -> Network:
        assert self._opened
        return self._opened

    def serve(self, name: str, arguments: Message) -> None:
        if self._feed:
            self._feed.forget()  # Each request may have another quantization.
            self._feed.quantized_inputs = dict(arguments.pop("quantized_inputs", ()))
        try:
            with torch.no_grad():
                getattr(self, name)(**arguments)
        except Refusal:
            raise
        except Exception as error:  # A network's code can raise anything.
            lacks_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if lacks_memory or "can't allocate memory" in str(error):
                cause = "there is not enough memory to run it; fewer tokens at once need less"
            else:
                cause = f"cannot be run: {type(error).__name__}: {first_line(error)}"
            raise Refusal("python" if name == "versions" else "model", cause, True) from error

    def versions(self) -> None:
        self._channel.send(
            python=platform.python_version(),
            torch=torch.__version__,
            transformers=transformers.__version__,
            gpu=torch.cuda.get_device_name() if torch.cuda.is_available() else "",
        )

    def start(self, threads: int, memory: int, trusts_code: bool, gpu: Message | None) -> None:
        """`gpu` has the `memory` to be had there, and the `handle` and `bytes` of a slot."""
        self._trusts_code = trusts_code
        if threads:
            torch.set_num_threads(threads)
        if not torch.cuda.is_available():
            gpu = None
        if self._feed is None:
            self._memory = gpu["memory"] if gpu else memory
            slot = gpu_slot(gpu["handle"], gpu["bytes"]) if gpu and gpu["handle"] else None
            if gpu:
                whole = torch.cuda.get_device_properties(0).total_memory
                torch.cuda.set_per_process_memory_fraction(min(1.0, self._memory / whole), 0)
                torch.backends.cudnn.allow_tf32 = False
            self._shares_gpu = slot is not None
            self._feed = Feed(
                self._channel,
                host_slot(self._descriptor) if slot is None else slot,
                torch.device("cuda:0" if gpu else "cpu"),
            )
        device = torch.cuda.get_device_name() if gpu else "CPU"
        self._channel.send(device=device, shares_gpu=self._shares_gpu)

    def open(self, path: str, tensors: list[Message]) -> None:
        """It comes again where a target changes the list of tensors."""
        assert self._feed
        self._feed.list_tensors(tensors)
        files = ModelFiles(path, self._trusts_code)
        self._opened = self._opened or Network(files, self._feed, self._memory)
        self._network.rebuild()
        kind = self._network.kind
        self._channel.send(
            kind=kind.name,
            unit=kind.unit,
            reads=kind.reads,
            figure=kind.figure,
            answers=kind.answers,
            ignored=self._network.ignored,
            notices=self._network.notices,
        )

    def check(self, source: Message) -> None:
        self._network.kind.scored_batches(source, self._network.module(quantized=False))

    def evaluate(
        self, source: Message, details: bool, calibration: str, may_overlap: bool, kv_type: str = ""
    ) -> None:
        if self._evaluation is None or self._evaluation.source != source:
            self._evaluation = None  # Its memory is needed.
            self._evaluation = Evaluation(self._network, source)
        if calibration and (overlap := self._evaluation.overlap_with(calibration)):
            if not may_overlap:
                raise Refusal("text", f"{overlap}; score something else")
            self._channel.send(overlap=overlap)
        self._evaluation.score(details, kv_type)

    def calibrate(
        self,
        source: Message,
        seed: int,
        dtype: str,
        outputs: dict[str, str],
        sample_size: int,
        model: str,
    ) -> None:
        Calibration(self._network, source, seed, dtype).run(outputs, sample_size, model)
        self._network.feed.stop_predicting()  # What follows in this process goes only forward.

    def hessians(
        self, calibration: str, wanted: list[int], input_orders: list[tuple[int, list[int]]]
    ) -> None:
        Hessians(self._network, calibration, wanted, input_orders).send()

    def tune(self, calibration: str, tensors: list[Message]) -> None:
        self._make_room()
        Tuning(self._network, calibration, tensors).send()
        gc.collect()  # The factors are in a cycle, and scoring needs their memory.

    def gains(self, calibration: str, wanted: list[int]) -> None:
        self._make_room()
        Gains(self._network, calibration, wanted).send()

    def _make_room(self) -> None:
        """An evaluation keeps up to a quarter of the memory, and a GPU soon makes that again."""
        if self._network.feed.device.type == "cuda":
            self._evaluation = None

    def trial(self, folder: str, text: str, memory: int) -> None:
        self._channel.send(**try_export(self._network, folder, text, memory))

    def answer(self, prompt: str, tokens: int) -> None:
        def write(quantized: bool) -> str:
            shown = [""]

            def show(quantized: bool, text: str) -> None:
                shown[0] = text
                self._channel.send(quantized=quantized, text=text)

            module = self._network.module(quantized)
            self._network.kind.answer(module, prompt, tokens, partial(show, quantized))
            return shown[0]

        if self._original_answer and self._original_answer[:2] == (prompt, tokens):
            self._channel.send(quantized=False, text=self._original_answer[2])
        else:
            self._original_answer = prompt, tokens, write(quantized=False)
        write(quantized=True)
