"""docs/paper.md from its download to its table and controls, against stand-ins for the Hub, GitHub and OpenAI."""

import re
import shlex
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

from chat_server import ChatServer, completion
from hub_server import hub_server, serving
from published import PROMPTS, take_for_published, write_bench

from sate_gym.sate.data import download
from sate_gym.sate.paper import wording

PAGE = Path(__file__).parents[1] / "docs/paper.md"


def respond(body):
    """Moves once where it may, and then answers B."""
    text, turns = body["messages"][-1]["content"][-1]["text"], len(body["messages"])
    reply = ("X" if "X) " in text and turns == 2 else "B") + "\nConfidence: 90%" * ("Confidence" in text)
    return completion(reply, usage={"prompt_tokens": 1000 * turns, "completion_tokens": 5})


def test_the_page_leads_to_the_papers_table(tmp_path, monkeypatch, cli):
    monkeypatch.setattr("gc.collect", lambda: 0)  # between runs, it would go through all that other tests have loaded
    take_for_published(monkeypatch)
    bench = write_bench(tmp_path / "on the hub", prompts=False)
    files = {path.relative_to(bench).as_posix(): path.read_bytes() for path in bench.rglob("*") if path.is_file()}
    github = serving(partial(SimpleHTTPRequestHandler, directory=PROMPTS))
    with hub_server(files) as hub, github as raw, ChatServer(respond) as api:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(download, "download", partial(download.download, endpoint=hub.url))
        monkeypatch.setattr(wording, "SOURCE", raw.url)
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        printed, paid = "", []
        for language, code in re.findall(r"^```(sh|text) network\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M):
            if language == "text":
                pieces = [re.escape(" ".join(piece.split())) for piece in code.split("…")]
                assert re.fullmatch(".*".join(pieces), " ".join(printed.split()))
                continue
            printed = ""
            for line in code.replace("\\\n", "").splitlines():
                status, out, said = cli(*shlex.split(line)[1:])
                assert status == 0, line + said
                printed, paid = printed + out, [*paid, len(api.requests)]
    # Nothing is spent before its estimate, and the controls do not pay for the two plain runs again.
    assert paid == [0, 0, 0, 6, 9, 9, 9, 9 + 3 + 6 + 6 + 3 + 3]
    main = (tmp_path / "main.tex").read_text(encoding="utf-8").split(r"\end{table*}")[0]
    assert r"1 & Gemini-3.5-flash {[}reported{]} & \textbf{56.8} & 2.5 & -- & 80.5 & \textbf{69.2} & +12.4" in main
    assert re.search(r"\n9 & openai:gpt-5-mini & 33\.3 .* & 2\.00 & .* & 100\.0 & 33\.3 & 0\.0 .* & 3 ", main)
    assert "openai:gpt-5-mini: Comparable with the published figures." in main and "arXiv:2610.34149" in main
    assert (
        "Runs to do: 5." in printed
        and "Gathered views" in printed
        and (tmp_path / "runs/gpt/calibration.pdf").stat().st_size > 1000
    )
