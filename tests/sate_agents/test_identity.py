"""What decides whether a run is resumed, and that no key is part of it."""

import json
import sys
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest
from chat_server import ChatServer, completion

from sate_agents import ChatPolicy, Config, evaluate, evaluate_grid, make_model
from sate_gym import Action, Run, SateGymError

SMALL = {"data": "generated:easy/test", "limit": 2, "image_size": (32, 18), "progress": False}
KEY = "0123456789abcdef0123456789abcdef"
CONSTANT = """
from sate_gym import Action
import letters

def make(api_key=None, endpoint=None, other=None, notes=None, sort_key=None):
    return lambda episode: Action[{"A": "A"}.get(letters.ONE, letters.ONE)]
"""
HOLDING = """
from sate_agents import ChatPolicy, PolicyWrapper, make_model

def make(config):
    inner = ChatPolicy(make_model("vllm:some-model", config), config)
    return lambda episode: inner.act(episode)

class Sure(PolicyWrapper):
    def __init__(self, threshold):
        super().__init__("random", threshold=threshold)

    def decide(self, episode):
        return self.ask(episode)
"""
TABLE, CALLS, ARGUMENTS = {"first": "A", "second": "C"}, [], Namespace(which="first", limit=1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for name, text in {"constant": CONSTANT, "letters": "ONE = 'A'", "holding": HOLDING}.items():
        Path(f"{name}.py").write_text(text)
    yield
    for name in ("constant", "letters", "holding"):
        sys.modules.pop(name, None)


def answers(result):
    return "".join(episode.turns[-1].action for episode in Run(result.folder).episodes())


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize("spec", ["py:constant.py:make", "py:constant:make"])
def test_an_edited_policy_is_another_run(spec):
    first = evaluate(spec, **SMALL)
    edit("constant.py", "import letters", "import letters  # a comment changes nothing\n")
    assert evaluate(spec, **SMALL).folder == first.folder
    edit("constant.py", ': "A"', ': "B"')
    assert answers(evaluate(spec, **SMALL)) == "BB"
    edit("letters.py", "A", "C")
    assert answers(evaluate(spec, **SMALL)) == "CC"
    with pytest.raises(SateGymError, match="resume_edited"):
        evaluate(spec, out=first.folder, **SMALL)
    for _ in range(2):
        mended = evaluate(spec, out=first.folder, resume_edited=True, **SMALL | {"limit": 3})
    assert answers(mended) == "AAC" and "code changed" in mended.metrics["warnings"][0]
    assert Run(mended.folder).manifest.edits == 1


def test_a_file_that_an_argument_names_counts_and_a_key_does_not():
    def folder(**arguments):
        return evaluate("py:constant.py:make", policy_args={"notes": "notes.txt", **arguments}, **SMALL).folder

    Path("notes.txt").write_text("Look left.")
    first = folder(api_key=KEY)
    assert folder(api_key=KEY[::-1]) == first
    Path("notes.txt").write_text("Look right.")
    others = [{"api_key": KEY}, {"sort_key": "near"}, {"sort_key": "far"}, {"other": KEY}, {"other": KEY[::-1]}]
    assert len({first, *(folder(**arguments) for arguments in others)}) == 6


def test_what_a_factory_was_given_is_recorded_and_decides_what_resumes():
    with ChatServer(lambda body: completion("\\boxed{A}")) as server:
        given = {"base_url": server.url, **SMALL}
        first = evaluate("py:holding.py:make", prompt="letter", **given)
        assert evaluate("py:holding.py:make", timeout=9, concurrency=2, **given).folder == first.folder
        second = evaluate("py:holding.py:make", prompt="think", **given)
        with pytest.raises(SateGymError, match=r"prompt \(there 'letter', now 'think'\)"):
            evaluate("py:holding.py:make", prompt="think", out=first.folder, **given)
    recorded = Run(second.folder).manifest.policy_settings
    assert (recorded["inner.model"], recorded["inner.prompt"]) == ("vllm:some-model", "think")
    assert recorded["inner.parameters"]["temperature"] == 0 and len(server.requests) == 4


def test_an_object_counts_by_its_model_and_not_by_how_that_is_reached():
    def folder(name, **settings):
        with ChatServer(lambda body: completion("A")) as server:
            config = Config(base_url=server.url, **settings)
            return evaluate(ChatPolicy(make_model(name, config), config), **SMALL).folder

    assert folder("vllm:one") == folder("vllm:one", timeout=5) != folder("vllm:other")


def test_an_object_counts_by_the_tables_that_it_reads_and_not_by_those_it_fills(monkeypatch):
    def make():
        return lambda episode: CALLS.append(episode.index) or Action[TABLE[ARGUMENTS.which]]

    first = evaluate(make(), **SMALL)
    monkeypatch.setattr(ARGUMENTS, "limit", 2)
    assert evaluate(make(), **SMALL).folder == first.folder
    monkeypatch.setitem(TABLE, "first", "B")
    assert answers(evaluate(make(), **SMALL)) == "BB"
    monkeypatch.setattr(ARGUMENTS, "which", "second")
    assert answers(evaluate(make(), **SMALL)) == "CC"


def test_a_refusal_names_a_wrappers_setting_once():
    evaluate("py:holding.py:Sure", policy_args={"threshold": 0.5}, out="run", **SMALL)
    with pytest.raises(SateGymError) as caught:
        evaluate("py:holding.py:Sure", policy_args={"threshold": 0.6}, out="run", **SMALL)
    assert str(caught.value).count("threshold") == 1


@pytest.mark.parametrize(
    "argument", [f"api_key={KEY}", f"other={KEY}", f"endpoint=https://me:{KEY}@host.invalid", f"endpoint=v1/{KEY}/chat"]
)
def test_a_key_is_nowhere(cli, tmp_path, monkeypatch, argument):
    if "/chat" in argument:
        monkeypatch.setenv("SOME_TOKEN", KEY)
    spec, (name, _, value) = f"py:constant.py:make?{argument}", argument.partition("=")
    folder = evaluate(spec, **SMALL).folder
    evaluate_grid("py:constant.py:make", out="grid", vary={f"policy.{name}": [value]}, **SMALL)
    commands = [["report", folder, "--no-pictures"], ["submit", folder], ["leaderboard", folder, "grid"]]
    commands += [["leaderboard", "grid", "--format", "csv"], ["eval", "--policy", spec.replace("make", "mke")]]
    results = [cli(*command) for command in commands]
    assert [status for status, *_ in results] == [0, 0, 0, 0, 1]
    with zipfile.ZipFile("submission.zip") as bundle:
        bundle.extractall("unpacked")
    written = [f"{path} {path.is_file() and path.read_bytes()}" for path in Path().rglob("*")]
    assert KEY[:12] not in json.dumps([written, results]) and KEY[-12:] not in json.dumps([written, results])


def test_a_key_that_an_earlier_release_stored_is_not_passed_on(cli):
    folder = evaluate("random", **SMALL).folder
    edit(folder / "run.json", '"policy": "random"', f'"policy": "py:mine.py:make?token={KEY}"')
    assert KEY not in "".join(cli("score", folder)[1:] + cli("leaderboard", folder)[1:])
