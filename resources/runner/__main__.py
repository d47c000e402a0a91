"""Runs networks for Quantscope's engine, which starts it and gives it every weight."""

import gc
import platform
import sys

from channel import Cancelled, Channel, Message, Refusal, TrustNeeded

VERSION = 1


def compare_graphs(channel: Channel, request: Message) -> None:
    """A process's only request, which needs neither torch nor the engine's weights."""
    try:
        import graphs

        del request["version"], request["request"]
        graphs.compare(channel, **request)
        channel.send(done=True)
    except ImportError as error:
        cause = f"cannot run ONNX models, which needs onnxruntime: {error}"
        channel.send(subject="python", error=f"Python {platform.python_version()} {cause}")
    except Refusal as refusal:
        channel.send(subject=refusal.subject, error=str(refusal))
    except Cancelled:
        channel.send(done=True)


def main() -> None:
    channel = Channel()
    request = channel.next_request()
    if request["request"] == "compare_graphs":
        return compare_graphs(channel, request)

    gc.disable()  # The libraries' objects are many and stay, so looking through them is wasted.
    try:
        import server
    except ImportError as error:
        cause = f"cannot run models, which needs torch and transformers 5: {error}"
        channel.send(subject="python", error=f"Python {platform.python_version()} {cause}")
        return

    gc.freeze()
    gc.enable()
    state = server.Server(channel, descriptor=int(sys.argv[1]))
    while request.pop("version") == VERSION:
        try:
            state.serve(request.pop("request"), request)
            channel.send(done=True)
        except Cancelled:
            channel.send(done=True)
        except Refusal as refusal:
            channel.send(
                subject=refusal.subject,
                error=str(refusal),
                fatal=refusal.fatal,
                needs_trust=isinstance(refusal, TrustNeeded),
            )
        request = channel.next_request()


if __name__ == "__main__":
    main()
