"""A Python that has imported PyTorch already, for tests that start the runner many times.

serve SOCKET MODULE...   imports the modules, and forks for each client until its input ends
run SOCKET SCRIPT ARG... has it run the script with this process's descriptors and environment
"""

import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import traceback


def run(address, *words):
    # The engine gives the runner its code and its slot as 3 and 4.
    descriptors = [one for one in range(5) if os.path.exists(f"/proc/self/fd/{one}")]
    script = [word for word in words if word not in ("-E", "-B")]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        request = json.dumps([script, os.getcwd(), dict(os.environ)])
        socket.send_fds(server, [request.encode()], descriptors)
        sys.exit(server.recv(1) != b"0")


def become(client):
    request, descriptors, *_ = socket.recv_fds(client, 1 << 20, 5)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
    sys.argv, folder, environment = json.loads(request)
    os.chdir(folder)
    sys.modules |= dict.fromkeys(environment.get("MISSING_MODULES", "").split())
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.stdout.flush()
        client.send(b"0")
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def serve(address, *modules):
    with (
        open(os.devnull),
        open(os.devnull),
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(address)  # The two files keep it, and all that follows, above descriptor 4.
        listener.listen()
        for module in modules:
            importlib.import_module(module)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as client:
                if os.fork() == 0:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    become(client)


if __name__ == "__main__":
    {"serve": serve, "run": run}[sys.argv[1]](*sys.argv[2:])
