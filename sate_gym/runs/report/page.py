"""Write a run's report, as one of the self-contained pages that share a style.

Such a page may run its own script and nothing else, and load nothing from outside.
"""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from rich.console import Console
from rich.progress import track

from sate_gym.core import arguments
from sate_gym.core.errors import SettingError, printable
from sate_gym.core.files import check_replaceable, has_mark, replacing
from sate_gym.runs.benchmark import benchmark_part
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import Manifest
from sate_gym.runs.redaction import shareable
from sate_gym.runs.report.content import Album, Content
from sate_gym.runs.report.default import ASSETS, Report
from sate_gym.runs.results import NO_RULE, cautions, reply_alarm, reply_rule, settings_text, spending, wrapped_text
from sate_gym.runs.run import Run

REPORT = "report.html"
VIEWER = ASSETS / "viewer.js"
_IS_REPORT = has_mark(b'content="sate-gym report"', b"<summary>How this run was made</summary>")
_NO_PICTURES = "The pictures were left out of this report. `sate-gym report --pictures` puts them in."
Location = str | os.PathLike[str]


def write_report(
    folder: Location,
    out: Location | None = None,
    *,
    pictures: bool | None = None,
    picture_width: int | None = None,
    data: Any = None,
    videos: Location | None = None,
    progress: bool = False,
) -> Path:
    """Write one offline HTML page with a run's figures and every episode. The run need not be finished.

    Pictures are read again from the run's data. Where that is gone or has changed, the report is written without them,
    with a warning. A `py:` reference that the run names is never executed: give it as `data` if you trust it.

    Args:
        folder: The run folder.
        out: The page to write. By default `report.html` in the folder. Only an earlier report is ever replaced.
        pictures: Whether the page holds the views and frames. By default only generated ones, or any with
            `picture_width`, since others may not be yours to pass on.
        picture_width: In pixels. By default from 1280 down to 384, the more pictures there are.
        data: The run's data, as `evaluate` takes it, if it has moved or is a source of your own.
        videos: For SVAG, the folder of videos, if it is not beside the annotations.
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The page's path.
    """
    run = Run(Path(folder).expanduser())
    path = run.folder / REPORT if out is None else Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"A report is one HTML file, so its name must end in .html, unlike {path}.")
    check_replaceable(path, "a report", _IS_REPORT)
    if picture_width is not None:
        arguments.whole_number("The pictures' width", picture_width, 16, arguments.MAX_IMAGE_SIDE)
    if pictures is None:
        parts = run.manifest.data.name.split(" + ")  # a mixture counts as generated if any part is
        only_generated = len(parts) == 1 or all(part.startswith("generated:") for part in parts)
        pictures = picture_width is not None or (run.manifest.data.generated and only_generated)
    album, shown, console = Album(), shareable(run.manifest), Console(stderr=True)
    report: Report = benchmark_part(shown.env, "report")(run, album if pictures else None, _given_data(data), videos)
    content, metrics = report.content(), report.metrics
    if "shaped" in metrics:
        shaped = {str(episode.index): episode.shaped_reward for episode in run.episodes()}
        content.episodes = [episode | {"shaped": shaped[episode["index"]]} for episode in content.episodes]
    wrappers = shown.env_settings.get("wrappers")
    quiet = not (progress and album and console.is_terminal)
    groups = list(dict.fromkeys([*(row.group for row in content.chart), *(e["group"] for e in content.episodes)]))
    endings = {key: ending._asdict() for key, ending in content.outcomes.items()}
    for_script = {"oneTurn": content.one_turn, "groups": groups, "outcomes": endings, "all": content.episodes}
    for_script |= {"sent": content.sent, "stored": album.stored_text(content.picture_size, picture_width)}
    page = _stream_page(
        ASSETS / "report.html",
        scripts=[VIEWER, ASSETS / "turns.js", report.script, ASSETS / "report.js"],
        title=f"{shown.policy} on {shown.env}",
        manifest=shown,
        metrics=metrics,
        rule=reply_rule(shown) or NO_RULE,
        cautions=[*cautions(metrics), *([wrapped_text(wrappers)] if wrappers else [])],
        remark=content.remark or _NO_PICTURES * (not pictures),
        alarm=reply_alarm(metrics),
        content=content,
        outcomes=_outcomes(content),
        groups=groups,
        provenance=_provenance(shown, metrics),
        episodes=_embedded_json(for_script),
        pictures=track(album.pictures(picture_width), "Pictures", len(album), console=console, disable=quiet),
    )
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(page)
    return path


def _given_data(data: Any) -> Any:
    """The reader's `data` with paths as text, or None if there is none."""
    if isinstance(data, list | tuple):
        return [_given_data(part) for part in data] or None
    return os.fspath(data) if isinstance(data, Path) else data


def _outcomes(content: Content) -> list[dict[str, Any]]:
    """Each ending that occurs, with its own count and with the count that takes in its parts."""
    own = Counter(episode["outcome"] for episode in content.episodes)
    whole = own + Counter(content.outcomes[episode["outcome"]].part_of for episode in content.episodes)
    return [
        {"key": key, "own": own[key], "whole": whole[key], **ending._asdict()}
        for key, ending in content.outcomes.items()
        if whole[key]
    ]


def _provenance(manifest: Manifest, metrics: dict[str, Any]) -> dict[str, str]:
    rows = {
        "Data fingerprint": manifest.data.fingerprint,
        "Environment": settings_text(manifest.env_settings),
        "Policy settings": ", ".join(
            f"{name} {msgspec.json.encode(value).decode()}" for name, value in manifest.policy_settings.items()
        ),
        "Seed": str(manifest.seed),
        **spending(metrics),
        "Started": manifest.created,
        "Time spent": f"{manifest.seconds:,.0f} s",
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
    }
    return {name: text for name, text in rows.items() if text}


def _stream_page(template: Path, *, scripts: Sequence[Path] = (), served: bool = False, **values: Any) -> Iterator[str]:
    """A template that extends `page.html`, piece by piece. A `served` page may also talk to its own server."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    script = "\n".join(path.read_text(encoding="utf-8") for path in (ASSETS / "page.js", *scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    reach = "img-src data: 'self'; connect-src 'self'" if served else "img-src data:"
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; base-uri 'none'; {reach}"
    return environment.get_template(template.name).generate(script=Markup(script), policy=policy, **values)


def render_page(template: Path, **values: Any) -> str:
    """A whole page, from a template that extends `page.html` and from what `_stream_page` takes."""
    return "".join(_stream_page(template, **values))


def _embedded_json(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(encode_line(value).replace(b"<", b"\\u003c").decode())
