"""The examples in docstrings and in the manual run and print what is shown, and the manual's links lead somewhere.

A page's blocks run in order, in one folder. A word after a block's language is either the name of a file to save it
as, or what it needs that a test cannot have: `install`, `network`, `gpu` or `person`. The commands of such a block are
only parsed, but test_paper_page.py runs those of its page against stand-ins.
A `text` block holds what the block before it prints, where `…` stands for anything.
"""

import doctest
import importlib
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from PIL import Image
from svag_files import query_record, track_record, write_file, write_frames

from sate_cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS = ("install", "network", "gpu", "person")
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("agents.").removesuffix(".__init__")
    for package in ("sate_gym", "agents", "train_grpo")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
BRIEFLY = "steps=1 batch_size=2 group_size=2 accumulation=1 val_questions=2 compare_questions=0 report_to=none"
SHELL = f"""
set -e
sate-gym() {{
  if [ "$1" = train ]; then set -- "$@" {" ".join(f"--set {setting}" for setting in BRIEFLY.split())}; fi
  if [ "$3" = cpu-search ]; then set -- "$@" --set tiny_steps=2 --set tiny_scenes=8; fi
  {shlex.quote(sys.executable)} -m sate_gym "$@"
}}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_the_readers_own_files(folder):
    """What the manual takes its reader to have: a clone, a rig's recordings, and annotated videos."""
    (folder / "examples").symlink_to(ROOT / "examples")
    for camera in (1, 2, 3):
        (recording := folder / f"recordings/cam0{camera}").mkdir(parents=True)
        for frame in range(3):
            Image.new("RGB", (64, 36), (60 * camera, 60 * frame, 90)).save(recording / f"{frame}.png")
    datasets = {}
    for dataset, video in (("OVIS", "fb4a7958"), ("MOT17", "MOT17-02"), ("MOT20", "MOT20-01")):
        write_frames(folder / "videos" / video, [f"{frame:06}.jpg" for frame in range(1, 21)])
        datasets[dataset] = [query_record(1, [track_record(5, 14, 20)], 20, video)]
    write_file(folder / "annotations.json", **datasets)


def run_blocks(page, folder):
    """Each block of the page, with what the last one that ran has printed."""
    write_the_readers_own_files(folder)
    printed = ""
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        language, note, code = block.groups()
        if note and note not in NEEDS:
            (folder / note).write_text(code, encoding="utf-8")
        elif not note and language in ("sh", "python"):
            command = ["bash", "-c", SHELL + code] if language == "sh" else [sys.executable, "-c", code]
            variables = os.environ | {"COLUMNS": "120"}
            done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")
            assert done.returncode == 0, code + done.stderr
            printed = done.stdout
        yield block, printed


def with_examples(page):
    return page.name not in ("api.md", "CHANGELOG.md") and BLOCK.search(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(with_examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path):
    for block, printed in run_blocks(page, tmp_path):
        if block[1] == "text" and not block[2]:
            pieces = [re.escape(" ".join(piece.split())) for piece in block[3].split("…")]
            assert block[3].strip() and re.fullmatch(".*".join(pieces), " ".join(printed.split())), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_cannot_run_here_have_their_flags(page):
    unknown = []
    for language, _, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        for line in re.findall(r"(?:sate-gym|-m sate_gym) (.*)", code.replace("\\\n", "")) if language == "sh" else ():
            command, known = typer.main.get_command(app), {"--help"}
            for word in shlex.split(line, comments=True):
                command = getattr(command, "commands", {}).get(word, command)
                known |= {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
                unknown += [f"{word} in {line}"] * (word.startswith("--") and word not in known)
    assert unknown == []


@pytest.mark.parametrize("module", MODULES)
def test_doctests(module):
    assert doctest.testmod(importlib.import_module(module), optionflags=doctest.ELLIPSIS).failed == 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_pages_that_the_source_names_exist():
    folders = ("sate_gym", "sate_cli", "agents", "train_grpo", "examples", "benchmarks")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".yaml")]
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("name", ["api.md", "settings.md"])
def test_the_references_are_up_to_date(name):
    written = runpy.run_path(str(ROOT / "docs/make_reference.py"))["PAGES"][name]()
    assert written == (ROOT / "docs" / name).read_text(encoding="utf-8"), "run python docs/make_reference.py"
