"""A scriptable chat completions server on loopback."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USUAL = {"prompt_tokens": 1000, "completion_tokens": 10}


def completion(text, finish="stop", usage=None, **message):
    """Without `usage`, the server counts 10 tokens out, and 1,000 in for each picture or for a text without any."""
    usage = USUAL if usage is None else usage
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": usage}, {}


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def conversation_key(body):
    return hashlib.sha256(json.dumps(body["messages"]).encode()).digest()


def wandering(body):
    """A model whose reply depends on the whole conversation and on nothing else."""
    return completion("XXXYYABC"[conversation_key(body)[0] % 8])


class ChatServer(ThreadingHTTPServer):
    """`respond(body)` gives (status, content, headers), or None to drop the connection."""

    request_queue_size = 256

    def __init__(self, respond=wandering, record=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.record = respond, record
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that time out or are killed are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw)
        if self.server.record:
            self.server.requests.append({"path": self.path, "headers": self.headers, "raw": raw, "body": body})
        response = self.server.respond(body)
        if response is None:
            self.close_connection = True
            return
        status, content, headers = response
        if isinstance(content, dict) and content.get("usage") is USUAL:
            tokens = 1000 * max(1, raw.count(b"data:image/"))
            content = content | {"usage": USUAL | {"prompt_tokens": tokens, "total_tokens": tokens + 10}}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
