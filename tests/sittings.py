"""Sittings of `sate-gym play`, and a client that plays them without a browser."""

import http.client
import io
import json
import queue
import threading
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from rings import view_number

from sate_gym import SateGymError

EASY = "generated:easy/test"


class Client:
    def __init__(self, address):
        self.address, self.url = address, urlsplit(address)

    def request(self, route, body=None, **headers):
        connection = http.client.HTTPConnection(self.url.netloc, timeout=30)
        path = route if route.startswith("/") else self.url.path + route
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    def state(self):
        return json.loads(self.request("state")[1])

    def send(self, ticket, letter, **headers):
        return self.request("choose", json.dumps({"ticket": ticket, "letter": letter}), **headers)

    def choose(self, letters):
        for letter in letters:
            status, body = self.send(self.state()["ticket"], letter)
            assert status == 200
        return json.loads(body)

    def views(self):
        pictures = (self.request(f"picture/{name}")[1] for name in self.state()["pictures"])
        return [view_number(np.asarray(Image.open(io.BytesIO(picture)))) for picture in pictures]


@pytest.fixture
def start(data, tmp_path):
    """Start a sitting in a thread. The client's `result` is that of `play`."""
    from sate_agents.play import play

    clients = []

    def begin(env="SATE-Active-v0", data=data, max_turns=8, image_size="64x36", out="run", **options):
        addresses, result = queue.Queue(), Future()
        options |= {"out": tmp_path / out, "settings": {"image_size": image_size, "max_turns": max_turns}}

        def sit():
            try:
                result.set_result(play(addresses.put, env, data, **options))
            except SateGymError as error:
                result.set_exception(error)

        threading.Thread(target=sit, daemon=True).start()
        clients.append(Client(addresses.get(timeout=30)))
        clients[-1].result = result
        return clients[-1]

    yield begin
    for client in clients:
        if not client.result.done():
            with suppress(ConnectionError):  # a finished sitting may be closing just now
                client.request("stop", "{}")
            client.result.result(30)
