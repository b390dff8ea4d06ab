import json
import os
import subprocess
import sys
from statistics import fmean

import pytest

pytest.importorskip("verifiers.v1")


def test_vf_eval_sends_our_messages_and_gets_our_figures(server, ours, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_API_KEY", "none")
    command = [sys.executable, "-c", "from verifiers.v1.cli.eval.main import main; main()", "sate-verifiers"]
    command += ["--env.taskset.data", "generated:easy/test", "--env.taskset.settings", '{"image_size": "64x36"}']
    command += ["-m", "scripted", "--client.base-url", server.url, "--client.api-key-var", "LOCAL_API_KEY"]
    done = subprocess.run(
        [*command, "-n", "12", "--no-push", "--no-rich"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (log,) = tmp_path.glob("outputs/**/traces.jsonl")
    traces = [trace for line in log.read_text().splitlines() for trace in json.loads(line)["traces"]]
    figures, sent = ours
    assert {name: fmean(trace["metrics"][name] for trace in traces) for name in figures} == pytest.approx(figures)
    assert fmean(trace["rewards"]["environment"]["score"] for trace in traces) == pytest.approx(figures["reward"])
    theirs = [request["body"]["messages"] for request in server.requests]
    assert sorted(json.dumps(one, sort_keys=True) for one in theirs) == sorted(
        json.dumps(one, sort_keys=True) for one in sent
    )


def test_real_pictures_are_uploaded_only_on_request(rings, monkeypatch):
    import prime_runs

    from sate_agents.adapters.verifiers import SateConfig, SateTaskset

    for given, mode in ({"data": "generated:easy/test"}, ""), ({"upload": True}, ""), ({}, "disabled"):
        monkeypatch.setenv(prime_runs.MODE_ENV, "")
        SateTaskset(SateConfig(**{"data": str(rings)} | given))
        assert os.environ[prime_runs.MODE_ENV] == mode
