"""A folder of data that a command fills, and may fill again as long as nobody has edited what it wrote."""

import hashlib
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sate_gym.core.errors import DataError, SateGymError, SettingError
from sate_gym.core.files import read_bytes, read_json, write_json, write_together

SUMMARY, SUMMARY_FORMAT = "summary.json", 1


class OutputFolder:
    """Its `summary.json` names the command, and keeps a digest of each of the `outputs` that the command wrote."""

    def __init__(self, path: Path, made_by: str, outputs: Sequence[str]) -> None:
        self.path, self._made_by, self._outputs = path, made_by, outputs

    def summary(self) -> dict[str, Any]:
        """What the command last recorded here. Empty if it has not been here."""
        content = None
        with suppress(DataError):
            content = read_json(self.path / SUMMARY)
        if not isinstance(content, dict) or content.get("made_by") != self._made_by:
            return {}
        if str(content.get("format")) != str(SUMMARY_FORMAT):
            raise DataError(f"{self.path / SUMMARY}: was written by a later sate-gym. Upgrade to go on with it.")
        return content

    def check_free(self, names: Sequence[str] | None = None) -> None:
        """Refuse if writing these outputs, or all, would lose anything."""
        ours = self.summary()
        if self.path.is_file() or (not ours and any(self.path.glob("[!.]*"))):
            raise SettingError(
                f"{self.path}: already holds something, which is left as it is. Give a new or empty folder."
            )
        for path in (self.path / name for name in names or self._outputs):
            if path.exists() and _digest(read_bytes(path)) not in ours.get("digests", ()):
                raise SettingError(
                    f"{path}: has been edited, so it is left as it is. Move it away, or use another folder."
                )

    def write(self, contents: Mapping[str, bytes], summary: Mapping[str, Any], *, replace: bool = True) -> None:
        """Write some outputs. With `replace`, the others are removed."""
        stamp = {"format": SUMMARY_FORMAT, "made_by": self._made_by, **summary}
        digests = sorted(map(_digest, contents.values()))
        # Until all is written, both the old files and the new are ours, so that a killed command can be run again.
        write_json(self.path / SUMMARY, stamp | {"digests": digests + list(self.summary().get("digests", ()))})
        for name in set(self._outputs) - set(contents) if replace else ():
            (self.path / name).unlink(missing_ok=True)
        write_together({self.path / name: [content] for name, content in contents.items()})
        if replace:
            write_json(self.path / SUMMARY, stamp | {"digests": digests})


def json_bytes(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def link(path: Path, target: Path) -> None:
    """Make a symbolic link, or a hard one where those need a privilege, as on Windows."""
    scratch = path.with_name(f".{secrets.token_hex(4)}.link")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.samefile(target):
            return
        try:
            scratch.symlink_to(target)
        except OSError:
            os.link(target.resolve(), scratch)
        scratch.replace(path)
    except OSError as error:
        raise SateGymError(
            f"{path}: cannot be linked to {target} ({error.strerror}). Choose an --out on the same drive as the data, "
            "on a file system that has links."
        ) from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
