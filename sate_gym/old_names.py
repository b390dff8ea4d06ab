"""The one table of modules that have moved. Importing an old name gives the very module that replaced it."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "sate_gym.arguments": "sate_gym.core.arguments",
    "sate_gym.cache": "sate_gym.core.cache",
    "sate_gym.display": "sate_gym.core.window",
    "sate_gym.errors": "sate_gym.core.errors",
    "sate_gym.files": "sate_gym.core.files",
    "sate_gym.images": "sate_gym.core.images",
    "sate_gym.provenance": "sate_gym.core.sources",
    "sate_gym.spaces": "sate_gym.core.spaces",
    "sate_gym.terminal": "sate_gym.core.errors",
    "sate_gym.runs.bundle": "sate_gym.sate.bundle",
    "sate_gym.runs.bundle.archive": "sate_gym.sate.bundle.archive",
    "sate_gym.runs.bundle.packing": "sate_gym.sate.bundle.packing",
    "sate_gym.runs.bundle.redaction": "sate_gym.runs.redaction",
    "sate_gym.runs.bundle.replay": "sate_gym.sate.bundle.replay",
    "sate_gym.runs.bundle.verifying": "sate_gym.sate.bundle.verifying",
    "sate_gym.runs.predictions": "sate_gym.sate.results.predictions",
    "sate_gym.runs.sate": "sate_gym.sate.results.benchmark",
    "sate_gym.runs.scoring": "sate_gym.sate.results.predictions",
    "sate_gym.runs.svag": "sate_gym.svag.benchmark",
    "sate_gym.runs.svag_merge": "sate_gym.svag.merging",
    "sate_gym.sate.reader": "sate_gym.sate.data.question_files",
    "sate_gym.svag.scoring": "sate_gym.svag.scoring",
}


class _Redirect(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        """The import system hands out whatever stands in `sys.modules` once this returns."""
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install() -> None:
    """Make the old names importable. Those already loaded also become attributes, as in `sate_gym.errors.DataError`."""
    sys.meta_path.insert(0, _Redirect())
    for old, new in MOVED.items():
        if new in sys.modules:
            importlib.import_module(old)
