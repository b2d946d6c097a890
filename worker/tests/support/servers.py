"""Fake Gemini, Cloud Storage and Secret Manager servers on loopback, for the real clients."""

import base64
import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import google_crc32c

USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 1}


def create_text_response(text, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}
    return 200, {"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": "m-001"}


def create_blocked_response():
    return 200, {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": USAGE}


def create_error_response(code, message="Injected error."):
    return code, {"error": {"code": code, "message": message, "status": "INJECTED"}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if response := self.server.build_response(self):
            status, body = response
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ModelServer(Server):
    """`respond(n)` returns the response to the prompt with "SNR of n", or None to disconnect."""

    def __init__(self):
        super().__init__()
        self.respond = lambda index: create_text_response(f"About {index}.")
        self.requested_indices, self.requests = [], []
        self.lock = threading.Lock()
        self.in_flight = self.max_in_flight = 0

    def build_response(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        prompt = body["contents"][0]["parts"][0]["text"]
        index = int(re.search(r"SNR of (\d+)", prompt)[1])
        with self.lock:
            self.requested_indices.append(index)
            self.requests.append(
                {"path": handler.path, "headers": handler.headers, "prompt": prompt}
            )
            self.in_flight += 1
            self.max_in_flight = max(self.max_in_flight, self.in_flight)
        response = self.respond(index)
        with self.lock:
            self.in_flight -= 1
        return response


class BucketServer(Server):
    """Serves `directory` as any bucket, read-only. `reads` lists each requested object."""

    def __init__(self, directory):
        super().__init__()
        self.directory, self.reads = directory, []

    def build_response(self, handler):
        name = unquote(urlsplit(handler.path).path.partition("/o/")[2])
        if name:
            self.reads.append(name)
        if not (file := self.directory / name).is_file():
            return create_error_response(404)
        if "alt=media" in handler.path:
            return 200, file.read_bytes()
        return 200, {"name": name, "generation": "1", "size": str(file.stat().st_size)}


class UploadServer(Server):
    """Accepts small uploads to any bucket. `respond(name)` may block or return an error."""

    def __init__(self, respond):
        super().__init__()
        self.respond, self.names = respond, []

    def build_response(self, handler):
        if handler.command != "POST":
            return create_error_response(404)
        body = handler.rfile.read(int(handler.headers["Content-Length"]))
        resource = json.loads(body.split(b"\r\n")[3])
        if error_response := self.respond(resource["name"]):
            return error_response
        self.names.append(resource["name"])
        return 200, resource | {"generation": "1"}


class SecretServer(Server):
    """`secrets` maps a version name to its bytes. `checksum_offset` is added to each checksum."""

    def __init__(self):
        super().__init__()
        self.secrets, self.checksum_offset = {}, 0

    def build_response(self, handler):
        data = self.secrets.get(handler.path.removeprefix("/v1/").partition(":access")[0])
        if data is None:
            return create_error_response(403)
        checksum = str(google_crc32c.value(data) + self.checksum_offset)
        return 200, {"payload": {"data": base64.b64encode(data).decode(), "dataCrc32c": checksum}}
