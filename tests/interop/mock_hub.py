"""A Hugging Face Hub on loopback. `mock_hub.py FOLDER` serves that as some-org/Tiny."""

import hashlib
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

NAME = "some-org/Tiny"


def is_large(name):
    return not name.endswith((".json", ".txt", ".md", ".py"))


def hash_of(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, unquote(self.path)
        hub.requests.append((f"{self.headers['Host']}{path}", self.headers))
        file = path.partition(f"/{hub.commit}/")[2]
        if path == f"/api/models/{NAME}/revision/main?blobs=true":
            file, data = "listing", json.dumps(hub.listing()).encode()
        elif path == f"/api/models/{NAME}/tree/{hub.commit}?recursive=true":
            file, data = "tree", json.dumps(hub.tree()).encode()
        elif (data := hub.files.get(file)) is None:
            return self.answer(404)
        elif is_large(file) and "/resolve/" in path:
            return self.redirect(f"{hub.storage}{self.path.replace('/resolve/', '/signed/')}")
        faults = hub.faults.get(file)
        (faults.pop(0) if faults else Handler.send)(self, data)

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        headers["Content_Length"] = len(body) if length is None else length
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def redirect(self, location):
        self.answer(302, b"Found", Location=location)

    def send(self, data, most=None):
        """The range that is asked for, or `most` bytes of that."""
        if not (wanted := self.headers["Range"]):
            return self.answer(200, data[:most], len(data))
        start = int(wanted.removeprefix("bytes=").removesuffix("-"))
        given = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.answer(206, data[start:][:most], len(data) - start, Content_Range=given)

    def stall(self, data, most):
        self.send(data, most)
        self.rfile.read()  # Until the client leaves.

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients leave when they have seen enough.
            super().handle_error(request, client_address)


class MockHub:
    """Large files lie on a second server, to which the first redirects, as on the real one."""

    def __init__(self, files):
        self.files = files
        self.commit = "c0" * 20
        self.faults = {}  # By file, "listing" or "tree": what answers the next requests in turn.
        self.requests = []
        self.servers = []
        self.endpoint, self.storage = self.serve(), self.serve()

    def serve(self, certificate=None):
        server = Server(("127.0.0.1", 0), Handler)
        server.hub = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.servers.append(server)
        return f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def listing(self):
        siblings = []
        for name, data in self.files.items():
            entry = {"rfilename": name, "size": len(data), "blobId": hash_of(".txt", data)}
            if is_large(name):
                entry["lfs"] = {"sha256": hash_of(name, data), "size": len(data), "pointerSize": 99}
            siblings.append(entry)
        return {"id": NAME, "sha": self.commit, "siblings": siblings}

    def tree(self):
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": "empty"}]
        for name, data in self.files.items():
            entry = {"type": "file", "oid": hash_of(".txt", data), "size": len(data), "path": name}
            if is_large(name):
                entry["lfs"] = {"oid": hash_of(name, data), "size": len(data), "pointerSize": 99}
            entries.append(entry)
        return entries


if __name__ == "__main__":
    hub = MockHub({file.name: file.read_bytes() for file in Path(sys.argv[1]).iterdir()})
    for stalled in sys.argv[2:]:  # These files stop halfway, the first time.
        hub.faults[stalled] = [lambda request, data: request.stall(data, len(data) // 2)]
    print(hub.endpoint, flush=True)
    sys.stdin.read()
