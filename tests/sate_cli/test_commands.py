import json
import subprocess
import sys

import pytest
from rings import record, write_records


def test_eval_resumes_in_its_default_folder_and_score_agrees(cli, rings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ("eval", "--policy", "random", "--data", rings, "--image-size", "32x18")
    status, table, _ = cli(*command)
    assert status == 0 and "Overall" in table and "reply rule" in table
    assert "12 of 12 done" in cli(*command)[2]
    (folder,) = (tmp_path / "runs").iterdir()
    assert cli("score", folder)[1] == table
    assert json.loads(cli("score", folder, "--json")[1]) == json.loads((folder / "metrics.json").read_text())


def test_generated_scenes_are_named_in_the_table_the_log_and_the_exports(cli, tmp_path):
    _, table, _ = cli("eval", "--policy", "sweep", "--limit", 3, "--image-size", "32x18", "--out", tmp_path)
    assert "Generated scenes" in table and "Stopped too early" in table
    assert all("generated" in path.read_text() for path in tmp_path.glob("[a-z]*"))


def test_a_python_policy_from_the_working_folder(cli, rings, tmp_path, monkeypatch):
    (tmp_path / "always_b.py").write_text("def make():\n    return lambda episode: 3\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert cli("eval", "--policy", "py:always_b:make", "--data", rings, "--out", "run")[0] == 0
    expected = sum(record(number)["answer"] == "B" for number in range(12)) / 12
    assert json.loads((tmp_path / "run/metrics.json").read_text())["accuracy"] == expected


def test_names_from_data_stay_text_in_the_terminal(cli, rings, tmp_path):
    write_records(rings, [record(0, question_name="[/bold]\x1b[2J")])
    assert "[/bold]\\x1b[2J" in cli("eval", "--policy", "random", "--data", rings, "--out", tmp_path / "run")[1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("eval --policy nobody", "Choose from: random"),
        ("eval --policy py:no_such_module:make", "cannot be loaded"),
        ("eval --policy random --env CartPole-v1", "SATE-Active-v0"),
        ("eval --policy random --data nowhere", "nowhere: cannot be read"),
        ("eval --policy random --data generated:easy/train", "--limit"),
        ("eval --policy random --limit 0", "limit must be"),
        ("eval --policy random --set seed=1", "no setting 'seed'"),
        ("eval --policy random --videos here", "videos does not apply"),
        ("eval --policy random --config nothing", "benchmark"),
        ("score .", "not a run folder"),
        ("score", "Give either"),
    ],
)
def test_bad_input_gets_a_cure_and_leaves_nothing_behind(cli, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    status, output, errors = cli(*arguments.split())
    assert (status, output) == (1, "") and complaint in errors
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("policy", "extra"), [("hf:model", "hf"), ("vllm:model", "api")])
def test_a_missing_extra_is_one_line(cli, monkeypatch, policy, extra):
    for module in ("torch", "openai"):
        monkeypatch.setitem(sys.modules, module, None)
    status, _, errors = cli("eval", "--policy", policy)
    assert status == 1 and errors.count("\n") == 1 and f"pip install 'sate-gym[{extra}]'" in errors


def test_submit_replaces_only_its_own_earlier_output(cli, rings, tmp_path):
    cli("eval", "--policy", "random", "--data", rings, "--image-size", "32x18", "--out", tmp_path / "run")
    assert [cli("submit", tmp_path / "run", "--out", tmp_path / "out.zip")[0] for _ in range(2)] == [0, 0]
    assert "Verified" in cli("score", tmp_path / "out.zip")[1]
    (tmp_path / "data.zip").write_text("precious")
    assert cli("submit", tmp_path / "run", "--out", tmp_path / "data.zip")[0] == 1
    assert (tmp_path / "data.zip").read_text() == "precious"


def test_svag_queries_in_the_default_environment_are_named_as_such(cli, tmp_path):
    (tmp_path / "queries.json").write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": []}]}))
    assert "--env SVAG-Grounding-v0" in cli("eval", "--policy", "random", "--data", tmp_path / "queries.json")[2]


def test_the_command_line_starts_without_heavy_imports():
    code = (
        "import sys, sate_gym.cli; print(sorted({'torch', 'openai', 'scipy', 'av', 'sate_agents'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
