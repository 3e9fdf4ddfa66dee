"""A real `rating-engine serve` process on free loopback ports, for tests and benchmarks."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from rating_engine.client import Client
from rating_engine.generated.service_pb2_grpc import RatingServiceStub

COMMAND = [sys.executable, "-c", "from rating_engine.cli.main import main; main()"]
# A mapping's offset, device and inode, then its resident and its anonymous kB.
_MAPPING = re.compile(r"^[0-9a-f]+-[0-9a-f]+ \S+ (\S+ \S+ \d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)", re.M | re.S)


def wait_until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, process, log_file):
        self.process, self.log_file = process, log_file
        wait_until(lambda: self.events("serving") or process.poll() is not None, 180)
        assert process.poll() is None, self.log
        [started] = self.events("serving")
        self.port, self.http_port, self.probe_port = started["port"], started["http_port"], started["probe_port"]
        self.workers = started["workers"]
        self.target, self.url = f"127.0.0.1:{self.port}", f"http://127.0.0.1:{self.http_port}"

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def peak_bytes(self):
        """The most memory that the first worker has held, as Linux reports it."""
        return 1024 * int(Path(f"/proc/{self.workers[0]}/status").read_text().partition("VmHWM:")[2].split()[0])

    @property
    def held_bytes(self):
        """What the supervisor and its children hold now, in bytes: their own memory, and their libraries' pages.

        A library counts once, for the process that holds most of it. PSS would leave out the share of any other
        program that has it loaded, such as this one.
        """
        pid, own, libraries = self.process.pid, 0, Counter()
        for each in (pid, *" ".join(map(Path.read_text, Path(f"/proc/{pid}/task").glob("*/children"))).split()):
            mapped = Counter()
            for part, resident, anonymous in _MAPPING.findall(Path(f"/proc/{each}/smaps").read_text()):
                own += int(anonymous)
                mapped[part] += int(resident) - int(anonymous)
            libraries |= mapped
        return 1024 * own, 1024 * libraries.total()

    def events(self, name):
        whole_lines = self.log.split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if f'"event":"{name}"' in line]

    def counted(self, name, **labels):
        """The sum of a metric's series that have these labels."""
        families = text_string_to_metric_families(self.http("/metrics")[1].decode())
        samples = [each for family in families for each in family.samples if each.name == name]
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def client(self, **options):
        return Client(self.target, **options)

    def channel(self, resend_unseen=False):
        """A connection of its own. It retries nothing, or as gRPC does by default, only what no server has seen."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        return grpc.insecure_channel(self.target, [*options, ("grpc.enable_retries", int(resend_unseen))])

    @contextmanager
    def stub(self, **options):
        with self.channel(**options) as channel:
            yield RatingServiceStub(channel)

    def http(self, path, body=None, headers=None, context=None):
        """Posts `body` (bytes, or data to send as JSON), or else gets. Gives the status, content and headers."""
        if context:
            connection = http.client.HTTPSConnection("127.0.0.1", self.http_port, timeout=30, context=context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=30)
        try:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request("GET" if data is None else "POST", path, data, headers or {})
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(content) if is_json else content, response.headers


@contextmanager
def serve(plans, *flags, env=None):
    """Serves a plan file or folder until the block ends. `flags` follow the defaults, and so override them."""
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder, "server.log")
        command = [*COMMAND, "serve", str(plans), "--port", "0", "--http-port", "0", *map(str, flags)]
        with log_file.open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        try:
            yield Server(process, log_file)
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()
