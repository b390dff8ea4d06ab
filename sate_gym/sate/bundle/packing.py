"""Make a bundle from run folders."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.files import check_replaceable, is_zip_of, write_json
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import Decision
from sate_gym.runs.redaction import shareable
from sate_gym.runs.registration import benchmark_type
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import read_manifest, write_manifest
from sate_gym.sate import benchmark as sate
from sate_gym.sate.bundle import archive
from sate_gym.sate.bundle.replay import replay_faults

_KEPT_DETAILS = ("probabilities", "earlier_replies", "reader_reply", "forced", "before_wrappers")
"""A policy of the user's own may log anything else in `details`, pictures and paths included."""


def is_sate_run(folder: Path) -> bool:
    """Whether a run is of a SATE environment, and so can be bundled.

    Args:
        folder: The run folder.

    Raises:
        DataError: For what is no run folder.
    """
    return benchmark_type(read_manifest(folder.expanduser()).env) is sate.SateBenchmark


def write_bundle(folders: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]) -> str:
    """Pack SATE runs into a zip that `verify_bundle` can check. Figures and CSV are made anew from each run's log.

    The zip has no pictures, paths or keys. It does hold the questions, their answers and the replies.

    Args:
        folders: The run folders, finished or not.
        out: The zip to write. Only an earlier bundle is ever replaced.

    Returns:
        A line that says what was packed.

    Raises:
        DataError: If a run is not SATE's, is empty, or does not replay.
        SettingError: If `out` is not a zip's name, or another kind of file is there.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() != ".zip":
        raise SettingError(f"A SATE bundle is a zip, so --out must end in .zip, unlike {out}.")
    check_replaceable(out, "a SATE bundle", is_zip_of(archive.CONTENTS))
    paths = {path.resolve(): path for path in (Path(folder).expanduser() for folder in folders)}.values()
    if not 0 < len(paths) <= archive.MAX_RUNS:
        raise SettingError(f"A bundle holds from 1 to {archive.MAX_RUNS} runs, not {len(paths)}.")
    runs = [_checked(path) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, f"{number}-{sate.setting_of(run)}") for number, run in enumerate(runs, 1)]
        summaries = [_copy(run, copy) for run, copy in zip(runs, copies, strict=True)]
        archive.pack(copies, out)
    return f"Wrote {out}: {'; '.join(summaries)}. Verify it with: sate-gym score {out}"


def _checked(folder: Path) -> Run:
    if not is_sate_run(folder):
        raise DataError(f"{folder}: is not a SATE run. Submit SATE and SVAG runs separately.")
    run = Run(folder)
    if not len(run):
        raise DataError(f"{folder}: has no finished episode. Run `sate-gym eval` again to resume it.")
    if faults := replay_faults(run):
        raise DataError(f"{folder / EPISODES}: does not replay. Delete these episodes' lines, and resume.", faults)
    return run


def _copy(run: Run, folder: Path) -> str:
    write_manifest(folder, shareable(run.manifest))
    with (folder / EPISODES).open("wb") as file:
        for episode in run.episodes():
            file.write(encode_line(msgspec.structs.replace(episode, turns=[*map(_trimmed, episode.turns)])))
    copy = Run(folder)
    metrics = sate.SateBenchmark.score(copy)
    write_json(folder / METRICS, metrics)
    sate.SateBenchmark.export(copy)
    remarks = ", generated scenes" * metrics["generated"] + ", PARTIAL" * metrics["partial"]
    remarks += ", WRAPPED" * ("shaped" in metrics)
    return f"{metrics['model']} on {metrics['env']} ({len(copy):,} episodes{remarks})"


def _trimmed(turn: Decision) -> Decision:
    return msgspec.structs.replace(turn, details={k: v for k, v in turn.details.items() if k in _KEPT_DETAILS})
