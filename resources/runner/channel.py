"""The pipe to the engine: one JSON object on each line. docs/internals.md has the protocol."""

import json
import os
import select
from typing import Any

Message = dict[str, Any]


class Refusal(Exception):
    """What the user has to mend. `subject` tells the engine which file to name."""

    def __init__(self, subject: str, cause: str, fatal: bool = False) -> None:
        super().__init__(cause)
        self.subject = subject
        self.fatal = fatal  # Whether the engine should start another process.


class TrustNeeded(Refusal):
    """What the user's consent to the code in the model's folder may mend."""

    def __init__(self, cause: str) -> None:
        consent = "the code in its folder runs only if you allow it, as with --trust-code"
        super().__init__("model", f"{cause}; {consent}")


class Cancelled(BaseException):
    """Not an Exception, so that no library takes it for a failure to recover from."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class Channel:
    def __init__(self) -> None:
        # Whatever a library prints must not pass for a message, and it must not read ours.
        self._out = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        self._in = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._pending = bytearray()

    def send(self, **message: Any) -> None:
        print(json.dumps(message, allow_nan=False), file=self._out, flush=True)

    def progress(self, share: float) -> None:
        """How much of the request is done, from 0 to 1."""
        self.send(progress=share)

    def next_request(self) -> Message:
        while "cancel" in (message := self._receive()):  # It came after its request had ended.
            pass
        return message

    def ask(self, **message: Any) -> Message:
        self.send(**message)
        if "cancel" in (reply := self._receive()):
            raise Cancelled
        return reply

    def check(self) -> None:
        """Raises Cancelled if the engine has spoken, since it says nothing else unasked."""
        if self._pending or select.select([self._in], [], [], 0)[0]:
            self._receive()
            raise Cancelled

    def _receive(self) -> Message:
        """Ends the process once the engine has closed the pipe."""
        searched = 0
        while (end := self._pending.find(b"\n", searched)) < 0:
            searched = len(self._pending)
            if not (piece := os.read(self._in, 1 << 20)):
                os._exit(0)
            self._pending += piece
        message: Message = json.loads(self._pending[:end])
        del self._pending[: end + 1]
        return message
