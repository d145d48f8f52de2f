"""A real S3 server, SeaweedFS, and a proxy that counts and spoils the requests to it."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

BUCKET, KEY_ID, SECRET = "studies", "TESTKEYID0123456789", "test-secret-0123456789"
SILENCE, HALF = "silence", "half"
PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def variables(port):
    """With these no client looks anywhere but on loopback."""
    return {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "NO_PROXY": "127.0.0.1",
    }


@contextmanager
def seaweed(folder, prefix=()):
    """Gives its port. `prefix` is a command that enters a network namespace."""
    if not (shutil.which("weed") and find_spec("obstore")):
        assert not os.environ.get("REQUIRE_S3"), "an S3 server is required and cannot be started"
        pytest.skip("needs obstore, and SeaweedFS's `weed` on the PATH")
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.electionTimeout": "1s",
        "master.raftHashicorp": "true",  # which elects its one leader at once
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "volume.minFreeSpace": "64MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
        "s3.config": "users.json",
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
    filer = f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    env["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"  # it would wait 12 s before making six more
    with (folder / "log").open("w") as log:
        command = [*prefix, "weed", "server", *flags]
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while "Start Seaweed S3 API" not in (text := (folder / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, text
            time.sleep(0.1)
        subprocess.run(
            [*prefix, "weed", "shell", master, filer],
            input=f"s3.bucket.create -name {BUCKET}\n".encode(),
            cwd=folder,
            env=env,
            capture_output=True,
            check=True,
            timeout=60,
        )
        yield ports["s3.port"]
    finally:
        server.kill()  # it takes half a minute over any gentler signal
        server.wait()
        for port in ports.values():
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink()


class Request(NamedTuple):
    """`kind` is GET, PUT, COPY, LIST or DELETE, and `path` is still quoted."""

    kind: str
    path: str


class Proxy(ThreadingHTTPServer):
    """`before` and `after` see each request, and may wait, or give a status to answer with,
    SILENCE, or after it HALF of the answer.
    The condition in the header `ignored` seems to hold. It cannot be dropped, since it is signed.
    """

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.requests, self.ignored = upstream, [], ""
        self.before = self.after = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind = {"POST": "DELETE"}.get(self.command, self.command)
        kind = "LIST" if "list-type" in self.path else kind
        request = Request("COPY" if "x-amz-copy-source" in self.headers else kind, self.path)
        proxy.requests.append(request)
        if not (status := proxy.before(request)):
            answer, data = self.forward(body)
            status = proxy.after(request)
        with suppress(ConnectionError):  # the client was killed
            if status == SILENCE:
                return
            if status and status != HALF:
                self.send_error(status)
                return
            if proxy.ignored in self.headers and answer.status == 412:
                answer.status, answer.headers["ETag"] = 200, '"0"'
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("transfer-encoding", "content-length", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if status == HALF else data)

    def forward(self, body):
        connection = HTTPConnection("127.0.0.1", self.server.upstream)
        try:
            connection.request(self.command, self.path, body, self.headers)
            return (answer := connection.getresponse()), answer.read()
        finally:
            connection.close()

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
