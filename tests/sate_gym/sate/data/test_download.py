import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sate_gym import SateGymError
from sate_gym.sate.data.download import download

COMMIT = "a" * 40
FILES = {"README.md": b"card", "benchmark/spatial_active.json": b"[1]", "train/train.json": b"[2]"}


class Hub(BaseHTTPRequestHandler):
    """Enough of the Hub's protocol for one data set."""

    def do_GET(self):
        path, status, headers = self.path.split("?")[0], 200, {"X-Repo-Commit": COMMIT}
        if self.server.refusal:
            status, content, headers = self.server.refusal, b"{}", {"X-Error-Code": self.server.code}
        elif "/resolve/" in path:
            content = FILES[path.split(f"/{COMMIT}/")[1]]
            headers["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
        elif "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in FILES.items()
            ]
            content = json.dumps(tree).encode()
        else:
            siblings = [{"rfilename": name} for name in FILES]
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


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.refusal, server.code, server.url = 0, "", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_part_is_downloaded(hub, tmp_path):
    assert download(tmp_path, "benchmark", endpoint=hub.url) == COMMIT
    assert (tmp_path / "benchmark/spatial_active.json").read_bytes() == b"[1]" and not (tmp_path / "train").exists()


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [(401, "GatedRepo", "Accept its terms"), (403, "GatedRepo", "hf auth login"), (400, "", "did not finish")],
)
def test_a_refusal_is_explained_even_over_an_earlier_download(hub, tmp_path, status, code, advice):
    download(tmp_path, "benchmark", endpoint=hub.url)
    hub.refusal, hub.code = status, code
    with pytest.raises(SateGymError, match=advice):
        download(tmp_path, endpoint=hub.url)
