"""Takes many batches through a network together, one layer at a time.

Each batch has a thread that waits after every layer, so the network's own code stays in charge of
what passes between layers. Only one thread runs at a time.
"""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from backward import layers_of
from streamed import tensors_in


class Finished(BaseException):
    """Ends a batch's pass early. No library takes it for a failure to recover from."""


class Stepper(threading.Thread):
    def __init__(self, work: Callable[[], None], offloads: bool) -> None:
        super().__init__(daemon=True)
        self.finished = False
        self._work = work
        self._offloads = offloads
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._abandoned = False
        self._failure: BaseException | None = None
        self._states: list[weakref.ref[torch.Tensor]] = []
        self.start()

    def step(self) -> None:
        """Runs the batch up to its next pause."""
        self._resumed.release()
        self._paused.acquire()
        if torch.cuda.is_initialized():
            torch._C._cuda_clearCublasWorkspaces()  # Each thread would keep 32 MiB.
        if self._failure:
            raise self._failure

    def abandon(self) -> None:
        self._abandoned = True
        self._resumed.release()
        self.join()

    def run(self) -> None:
        try:
            self._wait()
            with torch.no_grad():
                self._work()
        except Finished:
            pass
        except BaseException as failure:  # `step` raises it.
            self._failure = failure
        self.finished = True
        self._paused.release()

    def pause(self, states: list[torch.Tensor]) -> None:
        """Where memory is short, the hidden states that are still in use wait on the host."""
        self._states += map(weakref.ref, states) if self._offloads else []
        alive = (state for held in self._states if (state := held()) is not None)
        storages = {state.untyped_storage().data_ptr(): state.untyped_storage() for state in alive}
        parked = [(storage, storage.cpu()) for storage in storages.values()]
        for storage, _ in parked:
            storage.resize_(0)
        self._paused.release()
        self._wait()
        for storage, copy in parked:
            storage.resize_(copy.nbytes()).copy_(copy)

    def _wait(self) -> None:
        self._resumed.acquire()
        if self._abandoned:
            raise Finished


def pause_after(_layer: Any, inputs: Any, outputs: Any) -> None:
    stepper = threading.current_thread()
    assert isinstance(stepper, Stepper)
    stepper.pause([*list(tensors_in(inputs))[:1], *list(tensors_in(outputs))[:1]])


@contextmanager
def steppers_of(
    module: Any, passes: Sequence[Callable[[], None]], offloads: bool
) -> Iterator[list[Stepper]]:
    """A network without layers that transformers marks as such runs in one step."""
    with ExitStack() as stack:
        for layer in layers_of(module):
            stack.enter_context(layer.register_forward_hook(pause_after))
        steppers = [Stepper(work, offloads) for work in passes]
        for stepper in steppers:
            stack.callback(stepper.abandon)
        yield steppers
