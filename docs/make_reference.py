"""Write docs/api.md and docs/settings.md from the docstrings: `python docs/make_reference.py`.

`PUBLIC` declares the public surface. Whatever is not in one of those modules' `__all__` may change in any release.
"""

import inspect
import json
import re
import typing
from pathlib import Path

import griffe
import msgspec
from griffe2md import render_object_docs

from sate_agents.config import PRESETS, Config
from sate_gym.core.setting_files import read_settings
from train_grpo import Recipe

DOCS = Path(__file__).parent
PUBLIC = (
    "sate_gym",
    "sate_gym.wrappers",
    "sate_gym.svag",
    "sate_gym.worlds",
    "sate_gym.runs.report",
    "sate_gym.runs.leaderboard",
    "sate_gym.analysis",
    "sate_gym.sate.bundle",
    "sate_agents",
    "sate_agents.svag.ranking",
    "sate_agents.play",
    "train_grpo",
)
STYLE = {
    "members_order": "source",
    "show_signature_annotations": True,
    "line_length": 120,
    "heading_level": 3,
    **dict.fromkeys(["summary", "show_submodules", "show_bases", "inherited_members", "show_if_no_docstring"], False),
    **dict.fromkeys(["show_object_full_path", "show_root_full_path", "show_root_members_full_path"], False),
}
NOTICE = "<!-- Written by docs/make_reference.py. Edit the docstrings instead. -->"

SOURCE = griffe.GriffeLoader(
    search_paths=[DOCS.parent, DOCS.parent / "agents"],
    docstring_parser="google",
    docstring_options={"warnings": False, "returns_multiple_items": False, "returns_named_value": False},
)
for package in ("sate_gym", "sate_agents", "train_grpo"):
    SOURCE.load(package)


def api_page():
    sections = []
    for module in map(SOURCE.modules_collection.get_member, PUBLIC):
        sections.append(f"## `{module.path}`\n\n{module.docstring.value}")
        sections += [render_object_docs(module[name], STYLE) for name in module.exports if not name.startswith("_")]
    text = "\n\n".join(sections)
    text = re.sub(r"\[([\w.*]+)\]\(#[\w.]+\)", r"\1", text)  # types link to anchors that only a website would have
    text = re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    text = re.sub(r"^#### `(\w+)`\s+```python\n(\1(?:[: ].*)?)\n+```\s*(?=(#)|)", _as_item, text, flags=re.MULTILINE)
    parts = [
        f"{NOTICE}\n# API reference",
        "These are the public names. Programs that use them keep working in later releases, and any other name may "
        "change. [Extend](extend.md) shows them in use.",
        "\n".join(f"- [`{module}`](#{module.replace('.', '')})" for module in PUBLIC),
        re.sub(r"\s*\n\n", "\n\n", text).strip(),
    ]
    return "\n\n".join(parts) + "\n"


def _as_item(attribute):
    return f"- `{attribute[2]}`" + ("\n\n" if attribute[3] else ": ")


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in choices(part)]


def setting_row(setting):
    """A default of None is put in words by the end of its docstring, as in `By default, the model's own.`"""
    declaration = SOURCE.modules_collection[f"{setting.group.__module__}.{setting.group.__name__}.{setting.name}"]
    meaning, default = " ".join(declaration.docstring.value.split()), msgspec.to_builtins(setting.default)
    shown = "none" if default in (None, [], {}) else f"`{json.dumps(default).replace(chr(34), '')}`"
    if default is None and (in_words := re.fullmatch(r"(.+) By default,? (.+)\.", meaning)):
        meaning, shown = in_words.groups()
    if (listed := ", ".join(f"`{choice}`" for choice in choices(setting.annotation))) and "," in listed:
        meaning += f" Choices: {listed}."
    return f"| `{setting.name}` | {shown} | {meaning.replace('|', '&#124;')} |"


def settings_tables(settings):
    """A group's docstring is its heading, which several groups may share. Open-ended dictionaries come last."""
    tables = {}
    for setting in sorted(settings, key=lambda setting: setting.default == {}):
        heading = inspect.getdoc(setting.group).splitlines()[0].rstrip(".")
        rows = tables.setdefault(heading, [f"### {heading}\n", "| Setting | Default | Meaning |", "|---|---|---|"])
        rows.append(setting_row(setting))
    return map("\n".join, tables.values())


def presets():
    for path in sorted(PRESETS.glob("*.yaml"), key=lambda path: path.stem):
        lines = path.read_text(encoding="utf-8").splitlines()
        purpose = " ".join(line.removeprefix("#").strip() for line in lines if line.startswith("#"))
        values = ", ".join(f"`{name}: {json.dumps(value)}`" for name, value in read_settings(path).items())
        yield f"- **`{path.stem}`**: {purpose} It sets {values.replace(chr(34), '')}."


def settings_page():
    shared = [name for name, setting in Recipe.declared.items() if Config.declared.get(name) == setting]
    parts = [
        f"{NOTICE}\n# Settings",
        "```sh\nsate-gym eval --policy sweep --limit 5 --set max_turns=4 --set image_size=640x360\n```",
        "A setting has the same name after `--set`, in a file, and as a keyword argument. "
        "[Evaluate and compare](evaluate.md#settings) says which source wins. Most runs need only the first tables.",
        "## Evaluation",
        *settings_tables(Config.declared.values()),
        "## Presets",
        "Give one with `--config NAME`.",
        "\n".join(presets()),
        "## Training",
        f"A [recipe](train.md) may also hold these settings from above: {', '.join(f'`{name}`' for name in shared)}.",
        *settings_tables(setting for name, setting in Recipe.declared.items() if name not in shared),
    ]
    return "\n\n".join(parts) + "\n"


PAGES = {"api.md": api_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
