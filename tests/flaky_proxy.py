"""A loopback proxy in front of the S3 server, which is slow, fails at random, and counts requests."""

import base64
import http.client
import os
import random
import socket
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import urlsplit

_CRC32 = "x-amz-checksum-crc32"
_ERRORS = {"503": (503, [], b""), "bad digest": (400, [], b"<Error><Code>BadDigest</Code></Error>")}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream, delay, failing_share):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.delay, self.failing_share = urlsplit(upstream).netloc, delay, failing_share
        self.is_down = False
        self.random = random.Random(0)
        self.plan = lambda method, path: None  # the fault for a request, in place of a random one
        self.requests = []  # the method, path and range of each
        self.faults = Counter()
        self.downloads = Counter()  # whole objects that were delivered, by path

    def handle_error(self, request, client_address):
        pass  # clients hang up on the faults


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(proxy.delay)
        fault = proxy.random.choice(["503", "hang up", "cut"]) if proxy.random.random() < proxy.failing_share else None
        fault = proxy.plan(self.command, self.path) or fault
        proxy.requests.append((self.command, self.path, self.headers.get("Range")))
        proxy.faults.update([fault] if fault else [])
        if fault == "hang up" or proxy.is_down:
            self.close_connection = True
            return
        status, headers, content = _ERRORS.get(fault) or self.ask_upstream(body)
        if fault == "lose answer":
            self.close_connection = True
            return
        if fault == "corrupt":
            checksum = base64.b64encode(zlib.crc32(content).to_bytes(4)).decode()
            headers, content = (
                [*(h for h in headers if "checksum" not in h[0].lower()), (_CRC32, checksum)],
                content[::-1],
            )
        if self.command == "GET" and status == 200 and not fault:
            proxy.downloads[self.path] += 1
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.close_connection = fault in ("cut", "bad record")
        self.wfile.write(content[: len(content) // 2] if self.close_connection else content)
        if fault == "bad record":  # past TLS, straight into the socket
            socket.socket.send(self.connection, b"\x17\x03\x03\x00\x20" + bytes(32))

    def ask_upstream(self, body):
        connection = http.client.HTTPConnection(self.server.upstream)
        try:
            connection.request(self.command, self.path, body or None, dict(self.headers))
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()
        finally:
            connection.close()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward


@contextmanager
def flaky_proxy(delay=0.0, failing_share=0.0, tls=None):
    """Within the block, S3 clients go through the proxy. `tls` is a server's SSLContext."""
    with Proxy(os.environ["AWS_ENDPOINT_URL"], delay, failing_share) as proxy:
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            with mock.patch.dict(
                os.environ, AWS_ENDPOINT_URL=f"http{'s' if tls else ''}://127.0.0.1:{proxy.server_port}"
            ):
                yield proxy
        finally:
            proxy.shutdown()
