"""Start and stop a real vLLM server on loopback."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import psutil

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",  # with the next two, so that it contacts nothing else
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
}
OPTIONS = "--host 127.0.0.1 --max-model-len 4096 --skip-mm-profiling"
FOR_TRAINING = "--enforce-eager --enable-lora --dtype float32"


class Server:
    """`program` is the `vllm` command. Its output goes to the file `log`."""

    def __init__(self, program, log):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url, self._program, self._log, self._process = f"http://127.0.0.1:{self._port}", program, log, None

    def start(self, trusting=True, options=FOR_TRAINING):
        """Unless it is `trusting`, it refuses requests that bring their own settings for pictures."""
        command = [self._program, "serve", MODEL, "--port", str(self._port), *OPTIONS.split(), *options.split()]
        command += ["--limit-mm-per-prompt", '{"image": 8}']
        command += ["--mm-processor-kwargs", '{"do_image_splitting": false}', *["--trust-request-mm-kwargs"] * trusting]
        with self._log.open("ab") as log:
            streams = {"stdout": log, "stderr": log, "start_new_session": True}
            self._process = subprocess.Popen(command, env=os.environ | VARIABLES, **streams)
        while self._process.poll() is None:
            with suppress(OSError):
                return self.ask("models")
            time.sleep(1)
        raise RuntimeError(f"vLLM did not start:\n{self._log.read_text()[-3000:]}")

    def kill(self):
        """With its workers, and without warning."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def cpu_seconds(self):
        """What it has used so far, with its workers."""
        main = psutil.Process(self._process.pid)
        return sum(sum(process.cpu_times()[:2]) for process in (main, *main.children(recursive=True)))

    def ask(self, path, body=None):
        content = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/{path}", content, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)
