"""Nothing of the user's is replaced, and a full disk, a kill or a lack of locks is explained."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from sample_runs import run, run_svag

from sate_gym import Action, SateGymError


@pytest.fixture
def runs(rings, tmp_path):
    return {"sate": run("random", rings, tmp_path / "sate"), "svag": run_svag("oracle", tmp_path / "svag", limit=1)}


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_each_output_replaces_only_its_own_kind(runs, cli, tmp_path):
    commands = {
        "bundle.zip": ["submit", runs["sate"]],
        "submission.zip": ["submit", runs["svag"], "--local"],
        "submission.json": ["submit", runs["svag"], "--local"],
        "table.csv": ["leaderboard", runs["sate"], "--format", "csv"],
        "page.html": ["report", runs["sate"]],
    }
    for name, command in commands.items():
        assert cli(*command, "--out", tmp_path / name)[0] == cli(*command, "--out", tmp_path / name)[0] == 0
    made = {name: (tmp_path / name).read_bytes() for name in commands}
    made["questions"] = (tmp_path / "rings/benchmark/spatial_active.json").read_bytes()
    made["ground truth"] = next(runs["svag"].glob("*quer*"), runs["svag"] / "run.json").read_bytes()
    for name, command in commands.items():
        for other, content in made.items():
            if commands.get(other) != command:
                (tmp_path / name).write_bytes(content)
                status, _, said = cli(*command, "--out", tmp_path / name)
                assert (status, (tmp_path / name).read_bytes()) == (1, content) and "left as it is" in said, (
                    name,
                    other,
                )


@pytest.mark.parametrize("benchmark", ["sate", "svag"])
def test_submitting_onto_a_full_disk_says_so_and_leaves_nothing(runs, cli, tmp_path, monkeypatch, benchmark):
    monkeypatch.setattr(os, "fsync", no_room)
    status, _, said = cli("submit", runs[benchmark], "--local", "--out", tmp_path / "out/a.zip")
    assert status == 1 and "No space left" in said and "Free some space" in said
    assert not list((tmp_path / "out").glob("*"))


def test_no_call_is_made_without_the_reserve(rings, tmp_path, monkeypatch):
    asked, write = [], Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: (no_room if len(data) > 2**20 else write)(path, data))
    with pytest.raises(SateGymError, match="No space left"):
        run(lambda episode: asked.append(1) or Action.A, rings, tmp_path / "run")
    assert not asked


def test_a_file_system_without_locks_is_named(rings, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(SateGymError, match="without file locks"):
        run("random", rings, tmp_path / "run")


def test_what_a_killed_process_was_writing_is_cleared_away(runs, rings):
    code = (
        "import os, pathlib, sys; from sate_gym.core.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as scratch: scratch.write_text('half'); os._exit(9)"
    )
    before = set(runs["sate"].iterdir())
    subprocess.run([sys.executable, "-c", code, runs["sate"] / "metrics.json"], check=False)
    assert len(set(runs["sate"].iterdir()) - before) == 1
    assert set(run("random", rings, runs["sate"]).iterdir()) == before
