"""The authors' prompts, which lie in Python files of their repository. Those are parsed as data, and never run."""

import ast
import hashlib
import http.client
import json
import shlex
import urllib.request
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from string import Formatter
from typing import Literal, NamedTuple

from sate_gym.core.errors import DataError, SateGymError, quoted
from sate_gym.core.files import as_text, read_bytes, write_bytes

COMMIT = "29f0cca9a76e85744a53694542a4478f43fea57a"
SOURCE = f"https://raw.githubusercontent.com/gtc-gh/SATE-Bench/{COMMIT}"
FOLDER = "prompts"
"""Where the files are kept, beside the data or in a checkpoint, under the paths that they have in the repository."""
PLAIN, READER = "sate_bench/prompts.py", "sate_bench/parsing.py"
GRPO, TRAINING = "evaluation/run_active_grpo.py", "training/prompts.py"
MAX_BYTES = 256 * 1024

CHECKSUMS = {
    PLAIN: "162727a6bd7cec65124c50c4f0132f6766d4b6b95ecfc1d419a403f895bad1eb",
    READER: "153f8e1a3fb690bb58dd25d729c05379111a8aea34bfe4221685718d32a55ecb",
    GRPO: "f24837ada58c4a37ed94acaad47ef523e8d233698f7720784e761853f95b9460",
    TRAINING: "9df41896bf409d8ed9475d134fa9beb3310202ca4829534ce0bc3763cdb32d04",
}
"""SHA-256 of the wording that is read from each file at `COMMIT`. Line ends and comments play no part in it."""


class _Text(NamedTuple):
    """How the authors' code fills a text in, and with what. An f-string goes by the name of its function."""

    how: Literal["format", "replace", "f-string"]
    fields: tuple[str, ...] = ()


_AS_IT_IS = _Text("replace")
_ASKED = ("question", "optA", "optB", "optC", "optD", "optE")
_LISTED = _Text("f-string", ("question", "options", "letters"))
_TEXTS = {
    PLAIN: {
        "SYSTEM_PROMPT_ACTIVE": _Text("format", ("num_views",)),
        "SYSTEM_PROMPT_PASSIVE": _AS_IT_IS,
        **dict.fromkeys(
            ("USER_TEMPLATE_ACTIVE_5", "USER_TEMPLATE_ACTIVE_2"), _Text("format", (*_ASKED, "optX", "optY"))
        ),
        **dict.fromkeys(("USER_TEMPLATE_PASSIVE_5", "USER_TEMPLATE_PASSIVE_2"), _Text("format", _ASKED)),
        **dict.fromkeys(("OPT_X_TEXT", "OPT_Y_TEXT"), _AS_IT_IS),
        **dict.fromkeys(("EXTRACTOR_SYSTEM_PROMPT", "EXTRACTOR_SYSTEM_PROMPT_ACTIVE"), _AS_IT_IS),
    },
    READER: dict.fromkeys(("extract_passive", "extract_active"), _Text("f-string", ("reply",))),
    GRPO: {
        "GRPO_SYSTEM_PROMPT_ACTIVE": _Text("replace", ("num_views",)),
        "GRPO_SYSTEM_PROMPT_ACTIVE_FINAL": _AS_IT_IS,
        "build_grpo_active_user_prompt": _LISTED,
        "build_grpo_active_final_turn_prompt": _LISTED,
        "run_episode": _Text("f-string", ("action", "letters")),
    },
    TRAINING: {"GRPO_SYSTEM_PROMPT": _AS_IT_IS, "build_prompt": _LISTED},
}
_EXPRESSIONS = {
    "sample.get('question', '')": "question",
    "options_text": "options",
    "raw_text": "reply",
    **dict.fromkeys(("allowed", "allowed_str", "allowed_letters"), "letters"),
}
"""What the expressions in the f-strings stand for."""
_CURE = f"Use the file as it is at commit {COMMIT[:7]}, which `sate-gym data download --part prompts` fetches."


class Wording:
    """The texts in one file, which is of the `kind` `PLAIN`, `READER`, `GRPO` or `TRAINING`."""

    def __init__(self, kind: str, content: bytes, origin: object) -> None:
        self.kind, self.content = kind, content
        try:
            with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
                module = ast.parse(as_text(content, origin).replace("\r\n", "\n"))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise DataError(f"{origin}: is not Python ({error}). {_CURE}") from error
        self._templates, problems = {}, []
        for name, text in _TEXTS[kind].items():
            try:
                self._templates[name] = _template(module, name, text)
            except (ValueError, RecursionError) as error:
                problems.append(f"{name} {error}")
        if problems:
            raise DataError(f"{origin}: does not hold prompts in the form of SATE-Bench's {kind}. {_CURE}", problems)
        self.checksum = hashlib.sha256(json.dumps(self._templates, sort_keys=True).encode()).hexdigest()

    @property
    def published(self) -> bool:
        """Whether this is the wording of the pinned commit."""
        return self.checksum == CHECKSUMS[self.kind]

    def fill(self, name: str, fields: Mapping[str, object]) -> str:
        return self._templates[name].format_map(fields)


def names_files(prompt: str) -> bool:
    """Whether a `prompt` setting points to the authors' files, rather than to a template or a built-in style."""
    path = Path(prompt).expanduser()
    return path.suffix.lower() == ".py" or path.name == FOLDER or (len(prompt) < 256 and path.is_dir())


def kind_of(path: Path) -> str:
    """Which wording a path asks for: a folder and any `prompts.py` but the training's mean the plain one."""
    if path.name == Path(GRPO).name:
        return GRPO
    return TRAINING if path.absolute().parts[-2:] == Path(TRAINING).parts else PLAIN


def locate(path: Path, kind: str) -> Path | None:
    """A file of the repository, given a clone, one of its folders or files, or the data that they lie beside."""
    if path.is_file() and kind_of(path) == kind:
        return path
    folder = path.absolute().parent if path.is_file() else path.absolute()
    roots = [folder, folder / FOLDER, folder.parent] if path.exists() else []
    beside = [folder / Path(kind).name] if path.exists() and kind_of(folder / Path(kind).name) != TRAINING else []
    places = [*(root / kind for root in roots), *beside * (kind != TRAINING)]
    return next((place for place in places if place.is_file()), None)


def read_wording(path: Path, kind: str) -> Wording:
    """The wording that `locate` finds. If there is none, the error holds the command that gets it."""
    if (file := locate(path, kind)) is None:
        out = path.parent if path.name == FOLDER else Path("SATE-Bench")
        command = shlex.join(["sate-gym", "data", "download", "--part", "prompts", "--out", str(out)])
        then = "" if path.name == FOLDER else f" and then give --prompt {out / FOLDER}"
        raise DataError(
            f"{path}: SATE-Bench's own prompts ({kind}) are not there. Get them with\n\n    {command}\n\n"
            f"{then.strip() + '. ' if then else ''}--prompt also takes a clone of github.com/gtc-gh/SATE-Bench. With "
            "--prompt letter you get our wording instead, and a score that does not compare with the published ones."
        )
    return Wording(kind, read_bytes(file, MAX_BYTES), file)


def present(path: Path, kinds: Iterable[str] = tuple(CHECKSUMS)) -> Iterator[Wording]:
    """The wording of each of these files that there is."""
    return (read_wording(path, kind) for kind in kinds if locate(path, kind))


def beside_data(questions: Path) -> Path:
    """Where the prompts that belong to a question file are, or should be. The data may also lie in a clone."""
    folder = questions.parent
    root = folder.parent if folder.name.lower() in ("benchmark", "train") else folder
    clone = root.absolute().parent
    return clone if root.absolute().name == "data" and (clone / PLAIN).is_file() else root / FOLDER


def fetch(out: Path) -> Path:
    """Put the files into `out`'s folder of prompts, which is returned. Each is checked before it is written."""
    for kind in CHECKSUMS:
        path, url = out / FOLDER / kind, f"{SOURCE}/{kind}"
        if path.exists():
            if not Wording(kind, read_bytes(path, MAX_BYTES), path).published:
                raise DataError(f"{path}: has been changed. Move it away, and run the command again.")
            continue
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                wording = Wording(kind, response.read(MAX_BYTES), url)
        except (OSError, http.client.HTTPException) as error:
            raise SateGymError(
                f"{url}: could not be fetched ({error}). Check the connection and run the command again, or clone the "
                "repository some other way, and give that folder as --prompt."
            ) from error
        if not wording.published:
            raise DataError(
                f"{url}: its wording has the checksum {wording.checksum}, and should have {CHECKSUMS[kind]}. It was "
                "not saved. Check for a proxy that alters downloads, or give a clone of the repository as --prompt."
            )
        write_bytes(path, wording.content)
    return out / FOLDER


def _template(module: ast.Module, name: str, text: _Text) -> str:
    """A text for `str.format`, with no fields but its own. Raises `ValueError` with the end of a sentence."""
    if text.how == "f-string":
        template = _f_string(module, name)
    elif text.how == "format":
        template = _constant(module, name)
    else:
        template = _escaped(_constant(module, name))
        for field in text.fields:
            template = template.replace(f"{{{{{field}}}}}", f"{{{field}}}")
    try:
        used = [(field, spec, change) for _, field, spec, change in Formatter().parse(template) if field is not None]
    except ValueError as error:
        raise ValueError(f"cannot be filled in ({error})") from error
    for field, spec, change in used:
        if field not in text.fields or spec or change:
            raise ValueError(f"has the field {quoted(field)}; it may only have, plainly: {', '.join(text.fields)}")
    if "question" in text.fields and "question" not in (field for field, _, _ in used):
        raise ValueError("never shows the question")
    return template


def _constant(module: ast.Module, name: str) -> str:
    stores = [n for n in ast.walk(module) if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store)]
    if not stores:
        raise ValueError("is missing")
    for statement in module.body if len(stores) == 1 else ():
        match statement:
            case ast.Assign([target], ast.Constant(str(text))) | ast.AnnAssign(target, _, ast.Constant(str(text))):
                if target is stores[0]:
                    return text
    raise ValueError("is not set once, to a plain string, so it cannot be known without running the file")


def _f_string(module: ast.Module, function: str) -> str:
    """The longest in a function."""
    found = [
        "".join(map(_piece, node.values))
        for owner in ast.walk(module)
        if isinstance(owner, ast.FunctionDef) and owner.name == function
        for node in ast.walk(owner)
        if isinstance(node, ast.JoinedStr)
    ]
    if not found:
        raise ValueError("is missing, or has no f-string")
    return max(found, key=len)


def _piece(node: ast.expr) -> str:
    if not isinstance(node, ast.FormattedValue):
        return _escaped(ast.literal_eval(node))
    expression = ast.unparse(node.value)
    plain = node.conversion == -1 and node.format_spec is None
    return f"{{{_EXPRESSIONS.get(expression, expression)}{'' if plain else '!r'}}}"


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
