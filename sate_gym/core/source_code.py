"""The source of a user's module, with that of the other modules of theirs which it imports."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

OURS = ("sate_gym", "sate_agents", "sate_cli", "train_grpo")
MAX_FILES = 300
"""The nearest so many count. A library that is installed from a clone could add thousands."""


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def sources_of(file: Path, package: str = "") -> dict[Path, str]:
    """A digest of this file and of each that it imports, in which comments and layout do not count.

    Installed libraries are left out, but for `package`. Nothing is imported.
    """
    found: dict[Path, str] = {}
    waiting = [file.resolve()]
    for path in waiting:
        if path not in found and len(found) < MAX_FILES:
            with suppress(OSError):
                found[path], imports = _parsed(path.read_bytes())
                waiting += [other for level, name in imports for other in _files(path, level, name, package)]
    return found


def forget_stale_bytecode(file: Path) -> None:
    """Python trusts its cache if an edit kept the file's size, and came within the same second."""
    with suppress(OSError, NotImplementedError):
        cached, source = Path(importlib.util.cache_from_source(str(file))), file.stat()
        if max(source.st_mtime_ns, source.st_ctime_ns) >= cached.stat().st_mtime_ns:
            cached.unlink()


@lru_cache(maxsize=MAX_FILES)
def _parsed(content: bytes) -> tuple[str, tuple[tuple[int, str], ...]]:
    """The digest, and each name that may be an imported module, with the number of dots before it."""
    try:
        tree = ast.parse(content)
        content = ast.unparse(tree).encode(errors="backslashreplace")
    except (SyntaxError, ValueError, RecursionError):  # importing it will say what is wrong
        tree = ast.parse("")
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names]
    return hashlib.sha256(content).hexdigest(), tuple(imports)


def _files(importer: Path, level: int, name: str, package: str) -> Iterator[Path]:
    """The files that an import runs."""
    top, *inner = name.split(".")
    if level:
        places, inner = list(importer.parents)[level - 1 : level], [top, *inner]
    else:
        places = [] if top in (*OURS, "__main__", *sys.stdlib_module_names) else _places(top)
    for place in places:
        if level or top == package or not is_installed(str(place)):
            for depth in range(len(inner) + 1):
                module = place.joinpath(*inner[:depth])
                yield from filter(Path.is_file, (module / "__init__.py", module.parent / f"{module.name}.py"))


def _places(top: str) -> list[Path]:
    """Where a package is, or a module without its ending."""
    with suppress(ImportError, ValueError, AttributeError):
        if spec := importlib.util.find_spec(top):
            own = [spec.origin.removesuffix(".py")] if spec.origin and spec.has_location else []
            return [Path(place).resolve() for place in spec.submodule_search_locations or own]
    return []
