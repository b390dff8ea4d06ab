"""Ask a model for a question about a ring, and read what it wrote."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from sate_agents.chat import ChatModel, Message, Picture, Request, Sampled
from sate_agents.config import Config
from sate_agents.template import IMAGES, Template
from sate_gym.core.images import Pixels
from sate_gym.core.reasoning import without_reasoning
from sate_gym.sate.data.view_dependence import pointer_in
from sate_gym.sate.records import ABSTENTION, OPTION_LETTERS, TASKS, abstention_among

TEMPLATES = Path(__file__).with_name("templates")
MAX_LINE = 1000
TOPICS = dict(
    zip(
        TASKS,
        (
            "how many people there are, or how many are doing something.",
            "how many things of one kind there are.",
            "exactly what one person is doing, or how they hold their body.",
            "what one person is holding or touching, or with which part of their body.",
            "whether there is a person of some description. Answer yes or no.",
            "whether there is a thing of some description. Answer yes or no.",
            "which thing or person is nearest to one person.",
            "which person or thing is nearest to one thing.",
            "the order of several things by their distance from one person, from that person's viewpoint.",
            "in which direction something lies, from one person's viewpoint.",
        ),
        strict=True,
    )
)

_OUT_OF_FORM = "the reply is not in the form asked for"
_LINE = re.compile(
    r"(?:(question|right|correct|wrong|incorrect|answer)(?: (?:answer|option))?(?: ?\d)? ?[:：]|\(?([a-e])[.):]) ?(.*)",
    re.IGNORECASE,
)
_NAMES_A_VIEW = re.compile(r"\b(?:view|camera) \d|\b(?:first|second|third|fourth|last) (?:view|camera)\b", re.I)


class Written(NamedTuple):
    """A question as the model wrote it. If it cannot be used, `fault` says why, and `text` may be the whole reply."""

    text: str
    options: tuple[str, ...] = ()
    answer: str = ""
    fault: str = ""


class Writer:
    """Writes questions with a model. `template` is a Jinja file that takes the place of the built-in request."""

    def __init__(self, model: ChatModel, config: Config, template: Path | None = None) -> None:
        self._sampled = Sampled(model, config)
        self._template = Template(template or TEMPLATES / "writing.jinja", TEMPLATES, "See docs/data.md.")
        self._template.user_message(_variables(TASKS[0], 2, ()), ())  # a faulty template should cost nothing

    def write(self, views: Sequence[Pixels], task: str, earlier: Sequence[str], seed: int) -> Written:
        """One question on a task, which differs from the `earlier` ones."""
        variables, pictures = _variables(task, len(views), earlier), [Picture(view) for view in views]
        reply = self._sampled.reply(Request([self._template.user_message(variables, pictures)], seed=seed))
        if reply.status != "ok":
            return Written(_short(reply.text), fault=f"the reply was {reply.status.replace('_', ' ')}")
        written = read_question(reply.text, seed)
        if written.fault == _OUT_OF_FORM and self._template.render("question", variables):
            written = read_question(self._in_steps(variables, pictures, seed), seed)
        if written.fault:
            return written
        if written.text.casefold() in map(str.casefold, earlier):
            return written._replace(fault="it repeats an earlier question")
        factual = [option for option in written.options if option != ABSTENTION]
        if pointer_in(written.text, factual, task) or _NAMES_A_VIEW.search(" ".join([written.text, *factual])):
            return written._replace(fault="it points into a picture")
        return written

    def _in_steps(self, variables: dict[str, object], pictures: Sequence[Picture], seed: int) -> str:
        """Ask for the question, its answer and the wrong answers one by one, and put them in the form of a reply."""

        def ask(block: str, shown: Sequence[Picture], **known: str) -> str:
            message = Message("user", (*shown, self._template.render(block, variables | known)))
            return without_reasoning(self._sampled.reply(Request([message], seed=seed)).text).strip()[:MAX_LINE]

        question, mark, _ = _short(ask("question", pictures)).removeprefix("Question:").partition("?")
        if not mark:
            return question
        right = _short(ask("right", pictures, question=question + mark)).removeprefix("Answer:").strip(" .")
        wrong = (
            []
            if _same(right) in ("yes", "no")
            else re.split(r"[,\n]", ask("wrong", (), question=question + mark, right=right))
        )
        others = [option for option in (_plain(one).strip(' ."') for one in wrong) if _same(option) != _same(right)]
        return "\n".join([f"Question: {question}?", f"Right: {right}", *(f"Wrong: {option}" for option in others)])


def read_question(reply: str, seed: int = 0) -> Written:
    """The question in a reply, with its options shuffled. All but Yes/No questions gain an abstention.

    Lettered options and a line such as `Answer: B` are understood too.

    >>> read_question("Question: Is the gate open?\\nRight: Yes\\nWrong: No")
    Written(text='Is the gate open?', options=('No', 'Yes'), answer='B', fault='')
    """
    text, right, wrong, lettered = "", [], [], {}
    for line in without_reasoning(reply).splitlines():
        if len(line) > MAX_LINE or not (found := _LINE.fullmatch(_plain(line))) or not found[3].strip(" .…"):
            continue
        kind, said = (found[1] or "").lower(), found[3]
        if kind == "question" and text:
            break
        if kind == "question":
            text = said
        elif not kind:
            lettered[found[2].upper()] = said
        elif kind in ("wrong", "incorrect"):
            wrong.append(said)
        else:
            named = re.fullmatch(r"\(?([A-E])(?:[.):].*)?", said)
            right.append(lettered.get(named[1], said) if named else said)
    if (
        not text
        or len(set(map(_same, right))) != 1
        or (lettered and _same(right[0]) not in map(_same, lettered.values()))
    ):
        return Written(_short(reply), fault=_OUT_OF_FORM)
    if _same(right[0]) in map(_same, wrong):
        return Written(_short(reply), fault="its right answer is also listed as wrong")
    wrong += [option for option in lettered.values() if _same(option) != _same(right[0])]
    options = [right[0], *{_same(option): option for option in wrong if not abstention_among([option])}.values()][:4]
    if _same(right[0]) in ("yes", "no"):
        options = ["Yes", "No"] if _same(right[0]) == "yes" else ["No", "Yes"]
    elif len(options) < 2 or abstention_among(right):
        return Written(_short(reply), fault="it lacks a right or a wrong answer")
    else:
        options.append(ABSTENTION)
    answer = options[0]
    Random(hashlib.sha256(ascii((seed, text)).encode()).digest()).shuffle(options)
    return Written(text, tuple(options), OPTION_LETTERS[options.index(answer)])


def _variables(task: str, num_views: int, earlier: Sequence[str]) -> dict[str, object]:
    about = {"num_views": num_views, "task": task, "topic": TOPICS.get(task, task), "earlier": earlier}
    return {"images": IMAGES, "question": "", "right": "", **about}


def _plain(line: str) -> str:
    """A line without Markdown's emphasis and bullets."""
    return " ".join(re.sub(r"^[\s>#•-]*(?:\d[.)] )?", "", line.replace("*", "")).split())


def _same(option: str) -> str:
    return option.casefold().strip(" .")


def _short(reply: str) -> str:
    return " ".join(reply[:MAX_LINE].split())
