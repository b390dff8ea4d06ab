import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from hub_server import serving
from published import PROMPTS, take_for_published

from sate_gym import DataError
from sate_gym.sate.paper import wording
from sate_gym.sate.paper.wording import GRPO, PLAIN, TRAINING, Wording, locate, read_wording

SOURCE = (PROMPTS / PLAIN).read_text(encoding="utf-8")


@pytest.mark.parametrize("given", ["", "sate_bench", PLAIN, GRPO, TRAINING, "training"])
def test_every_file_is_found_from_any_place_in_a_clone(given):
    assert [locate(PROMPTS / given, kind) for kind in wording.CHECKSUMS] == [PROMPTS / k for k in wording.CHECKSUMS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_checksum_is_of_the_wording_alone(encoding):
    saved = f"# é\n{SOURCE}\n".replace("\n", "\r\n").encode(encoding)
    assert Wording(PLAIN, saved, "saved").checksum == read_wording(PROMPTS, PLAIN).checksum
    assert (
        Wording(PLAIN, SOURCE.replace("walk on", "go on").encode(), "x").checksum != Wording(PLAIN, saved, "y").checksum
    )


@pytest.mark.parametrize(
    ("addition", "said"),
    [
        ("OPT_X_TEXT += '!'", "OPT_X_TEXT is not set once"),
        ("if True:\n    OPT_Y_TEXT = 'other'", "OPT_Y_TEXT is not set once"),
        ("def (", "is not Python"),
        ("x = " + "(" * 5000, "is not Python"),
        ("#" * 300_000, "larger than the limit"),
    ],
    ids=range(5),
)
def test_what_only_running_the_file_could_tell_is_refused(tmp_path, addition, said):
    (tmp_path / "prompts.py").write_text(f"{SOURCE}\n{addition}\n", encoding="utf-8")
    with pytest.raises(DataError, match=said):
        read_wording(tmp_path / "prompts.py", PLAIN)


@pytest.mark.parametrize("field", ["{question.__class__}", "{optA:>9999999}", "{answer}", "{}", "{"])
def test_a_template_has_only_plain_known_fields(field):
    with pytest.raises(DataError, match="USER_TEMPLATE_ACTIVE_2"):
        Wording(PLAIN, SOURCE.replace("Pick one of four.", field).encode(), "edited")


@pytest.fixture
def github(tmp_path, monkeypatch):
    served = shutil.copytree(PROMPTS, tmp_path / "served")
    with serving(partial(SimpleHTTPRequestHandler, directory=served)) as server:
        monkeypatch.setattr(wording, "SOURCE", server.url)
        yield served


def test_only_the_pinned_wording_is_saved(github, tmp_path, cli, monkeypatch):
    out = tmp_path / "bench"
    command = "data", "download", "--part", "prompts", "--out", out
    status, _, said = cli(*command)
    assert status == 1 and "should have" in said and not out.exists()

    take_for_published(monkeypatch)
    (github / TRAINING).rename(tmp_path / "aside")
    status, _, said = cli(*command)
    assert status == 1 and "404" in said and "clone" in said
    (tmp_path / "aside").rename(github / TRAINING)
    (github / PLAIN).unlink()  # what has arrived is not fetched again
    assert cli(*command)[0] == 0
    assert all((out / "prompts" / kind).read_bytes() == (PROMPTS / kind).read_bytes() for kind in wording.CHECKSUMS)

    (out / "prompts" / PLAIN).write_text(edited := SOURCE.replace("walk on", "go on"), encoding="utf-8")
    status, _, said = cli(*command)
    assert status == 1 and "has been changed" in said and (out / "prompts" / PLAIN).read_text("utf-8") == edited
