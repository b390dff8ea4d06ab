"""Loopback stand-ins for the servers that data comes from."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """Enough of the Hub's protocol for one data set."""

    def do_GET(self):
        path, status, headers = unquote(self.path.split("?")[0]), 200, {"X-Repo-Commit": COMMIT}
        if self.server.refusal:
            status, content, headers = self.server.refusal, b"{}", {"X-Error-Code": self.server.code}
        elif "/resolve/" in path:
            content = self.server.files[path.split(f"/{COMMIT}/")[1]]
            headers["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
        elif "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in self.server.files.items()
            ]
            content = json.dumps(tree).encode()
        else:
            siblings = [{"rfilename": name} for name in self.server.files]
            content = json.dumps({"id": "gtc-hf/SATE-Bench", "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(handler, **attributes):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def hub_server(files):
    return serving(Hub, files=files, refusal=0, code="")
