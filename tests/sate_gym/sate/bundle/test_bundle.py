import hashlib
import json
import shutil
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rings import record, write_records
from sample_runs import Scripted, Talker, metrics, run, run_svag

from sate_agents import ChatModel, ChatPolicy, Decision, PolicyWrapper, Reply, load_config
from sate_gym import Action
from sate_gym.core.errors import DataError, SateGymError
from sate_gym.runs.redaction import redacted
from sate_gym.runs.run import Run
from sate_gym.sate.bundle import archive, is_bundle, verify_bundle, write_bundle
from sate_gym.sate.results.benchmark import SateBenchmark

LOG = "1-active/episodes.jsonl"


@pytest.fixture(scope="module")
def bundle(talked, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "bundle.zip"
    write_bundle(talked, path)
    return path


def files_of(path):
    with zipfile.ZipFile(path) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def repack(files, path, reseal=True):
    """Resealing mends the checksums, so that only the replay can find an edit."""
    if reseal:
        contents = json.loads(files["bundle.json"])
        for member in contents["runs"]:
            folder = member["folder"]
            member["sha256"] = {name: hashlib.sha256(files[f"{folder}/{name}"]).hexdigest() for name in archive.FILES}
        files = {**files, "bundle.json": json.dumps(contents)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


def with_log(files, edit):
    lines = [json.loads(line) for line in files[LOG].splitlines()]
    edit(lines)
    return {**files, LOG: "".join(json.dumps(line) + "\n" for line in lines).encode()}


def rescored(files, folder):
    """The first run's figures and CSV made anew from its log, as a careful cheat would."""
    folder.mkdir()
    for name in archive.FILES:
        (folder / name).write_bytes(files[f"1-active/{name}"])
    (folder / "metrics.json").write_text(json.dumps(SateBenchmark.score(Run(folder))))
    SateBenchmark.export(Run(folder))
    return files | {f"1-active/{name}": (folder / name).read_bytes() for name in archive.FILES}


def wrong(lines):
    return next(line for line in lines if not line["outcome"]["correct"])


def test_a_bundle_verifies_with_the_runs_own_figures_and_says_what_it_cannot_prove(bundle, talked, data):
    verified = verify_bundle(bundle)
    for found, folder in zip(verified.runs, talked, strict=True):
        assert json.loads(json.dumps(found.metrics)) | {"data": ""} == metrics(folder) | {"data": ""}
    assert "give --data" in str(verified) and "not signed" in str(verified)
    checked = verify_bundle(bundle, data)
    assert "give --data" not in str(checked) and "not signed" in str(checked)


def test_submit_and_score_on_the_command_line(cli, talked, data, tmp_path):
    assert cli("submit", *talked, "--out", tmp_path / "s.zip")[0] == 0
    status, text, _ = cli("score", tmp_path / "s.zip")
    assert status == 0 and "Verified" in text and "Not proved" in text and "Overall" in text
    printed = json.loads(cli("score", tmp_path / "s.zip", "--data", data, "--json")[1])
    assert [found["accuracy"] for found in printed["runs"]] == [metrics(folder)["accuracy"] for folder in talked]
    files = files_of(tmp_path / "s.zip")
    files[LOG] = files[LOG].replace(b"look", b"peek")
    status, text, error = cli("score", repack(files, tmp_path / "t.zip", reseal=False))
    assert status == 1 and not text and "checksum" in error


def test_the_same_runs_give_the_same_bytes(bundle, talked, tmp_path):
    write_bundle([*talked, talked[0]], tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == bundle.read_bytes()


def answer_rightly(lines):
    line = wrong(lines)
    line["turns"][-1]["action"] = line["outcome"]["answer"]


def answer_rightly_and_score_it(lines):
    line = wrong(lines)
    answer_rightly(lines)
    line["outcome"]["correct"], line["reward"] = True, 2.718281828459045 ** (-0.1 * len(line["turns"]))


def turn_the_other_way(lines):
    turn = next(line for line in lines if len(line["turns"]) > 1)["turns"][0]
    turn["action"] = "LEFT" if turn["action"] == "RIGHT" else "RIGHT"


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (answer_rightly, "`correct` is logged as False"),
        (answer_rightly_and_score_it, "the careful rule reads"),
        (turn_the_other_way, "`views` is logged as"),
        (lambda lines: lines[0]["turns"][-1].update(reply="No idea."), "the careful rule reads FORFEIT"),
        (lambda lines: lines[0]["turns"][-1].update(action="LEFT"), "does not end the episode"),
        (lambda lines: lines[0]["turns"][-1].update(action="UP"), "is damaged"),
        (lambda lines: lines[0]["turns"][0].update(reasoning="Edited."), "predictions.csv, line 2"),
        (lambda lines: wrong(lines).update(reward=0.9), "`reward` is logged as 0.9"),
        (lambda lines: lines[0]["outcome"].update(num_views=0), "not those of any question"),
        (lambda lines: lines[0]["outcome"].update(sufficient=[[99]]), "not those of any question"),
        (lambda lines: lines.remove(wrong(lines)), "`complete` is given as True"),
        (lambda lines: lines.append(lines[0]), "13 lines"),
    ],
)
def test_an_altered_log_fails_even_with_mended_checksums(bundle, tmp_path, edit, complaint):
    with pytest.raises(DataError, match=complaint):
        verify_bundle(repack(with_log(files_of(bundle), edit), tmp_path / "b.zip"))


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("metrics.json", b'"accuracy": 0.', b'"accuracy": 0.9', "`accuracy` is given as"),
        ("metrics.json", b'"num_samples": 4', b'"num_samples": 5', "per_task.Human Counting.num_samples"),
        ("metrics.json", b'"partial": false', b'"best": true, "partial": false', "`best`"),
        ("predictions.csv", b",0\r\n", b",1\r\n", "predictions.csv, line"),
        ("run.json", b'"step_penalty": 0.1', b'"step_penalty": 0.0', "`reward` is logged"),
        ("run.json", b'"max_turns": 8', b'"max_turns": 1', "the log goes on"),
        ("run.json", b'"max_turns": 8', b'"turns": 8', "run.json: is damaged"),
        ("run.json", b'"available": 12', b'"available": 11', "the data has 12"),
        ("run.json", b'"parser": "careful"', b'"parser": "mine"', "reply rule must be"),
    ],
)
def test_an_altered_figure_csv_or_setting_fails(bundle, tmp_path, name, old, new, complaint):
    files = files_of(bundle)
    assert old in files[f"1-active/{name}"]
    files[f"1-active/{name}"] = files[f"1-active/{name}"].replace(old, new)
    with pytest.raises(DataError, match=complaint) as raised:
        verify_bundle(repack(files, tmp_path / "b.zip"))
    assert all(problem.startswith("1-active") for problem in raised.value.problems)


def move_the_answer(lines):
    line = wrong(lines)
    line["outcome"].update(answer=line["turns"][-1]["action"], correct=True)
    line["reward"] = 2.718281828459045 ** (-0.1 * len(line["turns"]))


def test_only_the_data_exposes_a_changed_answer_key(bundle, data, tmp_path):
    forged = repack(rescored(with_log(files_of(bundle), move_the_answer), tmp_path / "run"), tmp_path / "b.zip")
    assert "give --data" in str(verify_bundle(forged))
    with pytest.raises(DataError, match="`answer` is logged as"):
        verify_bundle(forged, data)


def test_generated_scenes_are_checked_without_being_given(tmp_path):
    folder = run(Scripted(lambda index: index % 2), "generated:easy/test", tmp_path / "own", limit=4)
    assert "generated scenes, PARTIAL" in write_bundle([folder], tmp_path / "b.zip")
    assert verify_bundle(tmp_path / "b.zip").runs[0].checked_against_data
    forged = rescored(with_log(files_of(tmp_path / "b.zip"), move_the_answer), tmp_path / "run")
    with pytest.raises(DataError, match="`answer` is logged as"):
        verify_bundle(repack(forged, tmp_path / "b.zip"))


def test_filtered_limited_and_unfinished_runs_verify_as_partial(rings, tmp_path):
    withheld = record(12, dataset="Ego-Exo4D", image_paths=[f"images/absent_{view}.png" for view in range(4)])
    write_records(rings, [*map(record, range(12)), withheld])
    kinds = [{}, {"tasks": ["Human Counting"]}, {"limit": 5}]
    folders = [run("random", rings, tmp_path / str(n), skip_missing=True, **kind) for n, kind in enumerate(kinds)]
    log = folders[2] / "episodes.jsonl"
    log.write_bytes(log.read_bytes()[:-9])
    write_bundle(folders, tmp_path / "b.zip")
    for given_data in (None, rings):
        found = [each.metrics for each in verify_bundle(tmp_path / "b.zip", given_data).runs]
        assert [(m["total_samples"], len(m["partial_reasons"])) for m in found] == [(12, 1), (4, 2), (4, 3)]


def test_other_data_fails(bundle, rings):
    write_records(rings, [record(number, question="Another?") for number in range(12)])
    with pytest.raises(DataError, match="fingerprints or sizes differ"):
        verify_bundle(bundle, rings)


class Awkward(ChatModel):
    def reply(self, request):
        replies = [
            "Hmm, hard to say.",
            Reply("A", status="refused"),
            Reply("<think>B", status="cut_off"),
            "=X\r\n\ud83d",
        ]
        return [*replies, "X", "Y", "Yes", "I need a better view, so X"][request.seed % 8]


class Reader(ChatModel):
    def reply(self, request):
        return "B"


@pytest.mark.parametrize("settings", [{}, {"parser": "official"}, {"prompt": "think", "max_turns": 2}])
@pytest.mark.parametrize("reader", [None, Reader()])
def test_honest_runs_of_every_kind_verify(data, tmp_path, settings, reader):
    policy = ChatPolicy(Awkward(), load_config(**settings), reader)
    folder = run(policy, data, tmp_path / "run", max_turns=settings.get("max_turns"))
    write_bundle([folder], tmp_path / "b.zip")
    assert verify_bundle(tmp_path / "b.zip", data).runs[0].metrics["replies"] == metrics(folder)["replies"]


def test_no_paths_keys_or_pictures_are_packed(data, tmp_path):
    settings = {"parameters": {"max_tokens": 9, "extra_body": {"api_key": "hunter2"}}, "reader": f"hf:{tmp_path}/m"}
    policy = ChatPolicy(Talker())
    policy.settings = settings
    policy.act = lambda episode: Decision(Action.A, reply="Perhaps.", details={"picture": "iVBORw0KGgo"})
    folder = run(policy, data, tmp_path / "run")
    (folder / "report.html").write_text("pictures")
    write_bundle([folder], tmp_path / "b.zip")
    files = files_of(tmp_path / "b.zip")
    assert sorted(files) == sorted(["bundle.json", *(f"1-active/{name}" for name in archive.FILES)])
    packed = b"".join(files.values()).decode()
    assert not any(secret in packed for secret in (tmp_path.name, data.name, "hunter2", "iVBOR"))
    assert '"max_tokens": 9' in packed
    assert "names no reply rule" in str(verify_bundle(tmp_path / "b.zip"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hf:Qwen/Qwen2.5-VL-3B-Instruct", "hf:Qwen/Qwen2.5-VL-3B-Instruct"),
        ("yes / no, \\boxed{A}", "yes / no, \\boxed{A}"),
        ("hf:/models/a b/step-30/", "hf:step-30"),
        ("py:C:\\Users\\a\\agent.py:make", "py:agent.py:make"),
        ("track:hf:~/models/m", "track:hf:m"),
        ("hf:\\\\server\\share\\m", "hf:m"),
        ("at https://user:word@example.invalid/v1", "at [removed]"),
        ("sk-abcdefghijklmnopqrstuvwx", "[removed]"),
    ],
)
def test_redaction(text, expected):
    assert redacted(text) == expected


@given(st.data())
def test_a_damaged_archive_is_a_clear_error_or_has_the_same_content(bundle, drawn):
    content = bytearray(bundle.read_bytes())
    content[drawn.draw(st.integers(-900, 400))] ^= drawn.draw(st.integers(1, 255))
    damaged = bundle.with_name("damaged.zip")
    damaged.write_bytes(content)
    shutil.rmtree(into := bundle.with_name("unpacked"), ignore_errors=True)
    into.mkdir()
    try:
        _, changed, _ = archive.unpack(damaged, into)
    except DataError as error:
        assert "damaged.zip" in str(error)
    else:
        assert not changed and (into / LOG).read_bytes() == files_of(bundle)[LOG]


def test_archives_that_are_not_ours_are_refused(bundle, tmp_path, monkeypatch):
    files = files_of(bundle)
    for content, complaint in [
        ({"submission.json": "{}"}, "--ground-truth"),
        (files | {"../outside.txt": "x"}, "does not belong"),
        (files | {"bundle.json": files["bundle.json"].replace(b"1-active", b"../active")}, "is damaged"),
        (files | {"bundle.json": '{"format": 3}'}, "Upgrade"),
        (files | {"bundle.json": "[" * 100_000}, "is damaged"),
        ({name: content for name, content in files.items() if name != LOG}, "episodes.jsonl is missing"),
    ]:
        with pytest.raises(DataError, match=complaint):
            verify_bundle(repack(content, tmp_path / "b.zip", reseal=False))
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    with pytest.raises(DataError, match="limit of 1 MiB"):
        verify_bundle(repack(files | {LOG: bytes(2**21)}, tmp_path / "b.zip"))
    assert is_bundle(bundle) and not is_bundle(tmp_path) and not (tmp_path.parent / "outside.txt").exists()


def test_what_cannot_be_bundled_is_refused_and_nothing_is_written(talked, tmp_path):
    edited = shutil.copytree(talked[0], tmp_path / "edited")
    log = edited / "episodes.jsonl"
    log.write_bytes(log.read_bytes().replace(b'"correct":false', b'"correct":true', 1))
    for folders, name, complaint in [
        ([edited], "b.zip", "does not replay"),
        ([talked[0], run_svag("random", tmp_path / "svag", limit=1)], "b.zip", "separately"),
        (talked, "b.json", "must end in .zip"),
    ]:
        with pytest.raises(SateGymError, match=complaint):
            write_bundle(folders, tmp_path / name)
        assert not (tmp_path / name).exists()


class Restless(PolicyWrapper):
    def decide(self, episode):
        decision = self.ask(episode)
        return Action.LEFT if episode.turn == 1 else decision


def test_actions_that_a_policys_wrapper_chose_are_counted_as_not_proved(data, tmp_path):
    write_bundle([run(Restless(Reader()), data, tmp_path / "run")], tmp_path / "b.zip")
    assert "a wrapper of the policy chose 12 of them" in str(verify_bundle(tmp_path / "b.zip"))
    files = with_log(files_of(tmp_path / "b.zip"), lambda lines: lines[0]["turns"][-1].update(reply="No idea."))
    with pytest.raises(DataError, match="the careful rule reads FORFEIT"):
        verify_bundle(repack(files, tmp_path / "b.zip"))
