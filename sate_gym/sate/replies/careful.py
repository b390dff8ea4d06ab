"""The `careful` reply rule: take what the model declared, and nothing if that is ambiguous."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from sate_gym.core.reasoning import without_reasoning
from sate_gym.sate.records import ACTION_LETTERS, OPTION_LETTERS
from sate_gym.sate.replies import wording
from sate_gym.sate.replies.wording import AMBIGUOUS, WINDOW, as_words, closing_letter, doubted, skip_opening

_TAG = r"(?:(?:final[_\s-]?)?(?:answer|action|choice|decision)|final|conclusion|solution)"
_BOXES = re.compile(rf"(?:\\?boxed|\\fbox)\s?\{{|<\|?(?:begin_of_box|box_start|{_TAG})\s?\|?>|\[{_TAG}\]", re.I)
_TAG_END = re.compile(r"<\|?/|<\|?(?:end_of_box|box_end)|\[/", re.I)
_AFTER_BOX = re.compile(r"(?:\W|[<\[]\|?/?\w{1,20}\|?[>\]]){0,20}")
_BETWEEN_BOXES = re.compile(r"(?:\}|</\w{1,20}>)[\s$,]{0,6}(?:or|and|/)[\s$]{0,6}$")
_WRAPPERS = re.compile(r"\\(?:text|math|operatorname)[a-z]{0,6}\s?\{|\\[()\[\],; ]|[*_`$\u200b-\u200d\ufeff]")
_MARKUP = re.compile(
    r"</?\|?[a-z][a-z_]{1,20}\|?>|</[a-z]>|<[piu]>|<b>(?=[^<]{1,200}</b>)|\[/\w{1,20}\]|\\boxed\b", re.I
)


class CarefulRule:
    """Reads replies to one question. Its methods return a letter, `AMBIGUOUS`, or None where nothing is declared.

    After the model's thinking is taken away, the first of these decides:

    1. the last box or tag, such as `\\\\boxed{B}`, whose content is read as a reply of its own;
    2. a reply that is nothing but a letter, an option or a direction, or that closes with a letter;
    3. the last statement such as "the answer is B", or else the lines that open with an answer, unless the model then
       says that it will move;
    4. a conclusion such as "so B".
    """

    def __init__(self, options: Mapping[str, str]) -> None:
        self._texts: dict[str, str] = {}
        for letter, text in options.items():
            if words := as_words(_without_wrappers(wording.with_latin_punctuation(_normalized(text)))):
                self._texts[words] = AMBIGUOUS if words in self._texts else letter

    def read(self, reply: str, cut_off: bool) -> str | None:
        reply = _normalized(reply)
        text = without_reasoning(reply)
        if not text and not cut_off:
            text = _box_at_end(reply)
        end = len(text)
        for box in reversed(list(_BOXES.finditer(text))):
            content, closed = _content(box[0], text[box.end() : end])
            if not closed and cut_off:
                return None
            if _BETWEEN_BOXES.search(text[max(0, box.start() - 40) : box.start()]):
                return AMBIGUOUS
            if content.strip() or closed:
                letter = self._stated(_cleaned(content))
                if letter is not None or not content.strip().isdecimal():  # a count may be boxed beside the letter
                    return letter
                break
            end = box.start()  # an opening tag that was written in the place of the closing one
        return self._stated_first(_cleaned(text)) if cut_off else self._stated(_cleaned(text))

    def _stated_first(self, text: str) -> str | None:
        """A cut-off reply might have gone on to take back what it declared. Only an answer given first stands."""
        for position, letter in wording.foreign_statements(text[:WINDOW]):
            if position < 40:
                return letter
        opening = wording.LEAD_INS.search(text[:24])
        if opening is None or doubted(text, opening.start()):
            return self._alone(text)
        return self._declared(text[opening.end() :][:WINDOW])

    def _stated(self, text: str) -> str | None:
        """What a finished reply comes to. A section on why the other options are wrong does not undo the answer."""
        if heading := wording.REBUTTAL.search(text, 1):
            rebuttal = text[heading.end() :]
            ends_in_letter = re.search(r"(?:\n\s*\n|[.!]\s)\W*\w\W*$", rebuttal[-40:])
            listed = closing_letter(rebuttal) == AMBIGUOUS or not ends_in_letter
            stands = listed and not any(self._statements(rebuttal)) and not self._intended_moves(rebuttal, 0)
            if stands and (letter := self._last_word(text[: heading.start()].strip())):
                return letter
        return self._last_word(text)

    def _last_word(self, text: str) -> str | None:
        """Steps 2 to 4, in order."""
        if (whole := self._whole(text)) is not None:
            return whole
        if (closing := closing_letter(text)) is not None:
            return closing
        position, letter = max(self._statements(text), default=(0, None))
        if letter is None:
            letter = self._labelled(text)
        # "B, I think. But let me move left" is a move.
        moves = self._intended_moves(text, position)
        if moves and letter not in moves:
            return moves.pop() if len(moves) == 1 else None
        return self._concluded(text) if letter is None else letter

    def _whole(self, text: str) -> str | None:
        """A text that is nothing but a letter, an option or a direction."""
        words = as_words(text[skip_opening(text) :])
        if len(words) == 1 and words.upper() in ACTION_LETTERS:
            return words.upper()
        return self._texts.get(as_words(text), self._texts.get(words, {"left": "X", "right": "Y"}.get(words)))

    def _statements(self, text: str) -> Iterator[tuple[int, str]]:
        """Each explicit "the answer is …" that is neither denied nor supposed, with its position."""
        for position, letter in self._announced(text, wording.LEAD_INS):
            if not wording.under_discussion(text, position):
                yield position, letter
        for match in wording.VERDICTS.finditer(text):
            if not doubted(text, match.start()) and not wording.under_discussion(text, match.start()):
                paired = re.search(r"\b[A-EXY]\s(?:or|and|nor)\s$", text[max(0, match.start() - 8) : match.start()])
                yield match.start(), AMBIGUOUS if paired else match[1]
        yield from self._announced(text, wording.FIRM_LEAD_INS)
        yield from wording.foreign_statements(text)

    def _announced(self, text: str, lead_ins: re.Pattern[str]) -> Iterator[tuple[int, str]]:
        for match in lead_ins.finditer(text):
            if not doubted(text, match.start()):
                letter = self._declared(text[match.end() : match.end() + WINDOW])
                if letter is not None:
                    yield match.end(), letter

    def _labelled(self, text: str) -> str | None:
        """The answer that lines open with. A "No" before a wish for another view answers nothing."""
        if wording.WANTS_VIEW.search(text) and not wording.LONE_LETTER.search(text):
            return None
        lines = text.splitlines()
        labelled = {letter for line in lines if (letter := self._alone(line)) is not None}
        if len(labelled) > 1 or AMBIGUOUS in labelled:
            return self._favoured(lines)
        return next(iter(labelled), None)

    def _favoured(self, lines: list[str]) -> str:
        """Among lines that open with different letters: the one that is approved, or a bare one above comments."""
        remarks = [self._remark(match) for line in lines if (match := wording.LABELLED_LINE.match(line[:WINDOW]))]
        approves, faults = wording.APPROVED.search, wording.FAULTED.search
        if approved := {label for label, remark in remarks if approves(remark) and not faults(remark)}:
            return approved.pop() if len(approved) == 1 else AMBIGUOUS
        first = self._alone(lines[0])
        if not first or not remarks or not wording.LABELLED_LINE.match(lines[0]):
            return AMBIGUOUS
        others = [remark for label, remark in remarks if label != first]
        bare = not as_words(remarks[0][1])
        if others and all(len(remark.split()) > 1 if bare else faults(remark) for remark in others):
            apart = not wording.LABELLED_LINE.match(lines[1]) or all(map(faults, others)) or first != "A"
            return first if apart and (bare or not faults(remarks[0][1])) else AMBIGUOUS
        return AMBIGUOUS

    def _remark(self, line: re.Match[str]) -> tuple[str, str]:
        """A labelled line's letter, and what it says beyond that option's own text."""
        letter, said = line[1].upper(), " ".join(line[2].casefold().split())
        own = next((text for text, owner in self._texts.items() if owner == letter), "")
        return letter, said.removeprefix(own)

    def _intended_moves(self, text: str, start: int) -> set[str]:
        """The directions in which the model says that it will go. An option's own words are not such a statement."""
        return {
            wording.direction(move, text)
            for move in wording.MOVE_INTENDED.finditer(text, start)
            if not doubted(text, move.start(1)) and not any(as_words(move[0]) in option for option in self._texts)
        }

    def _concluded(self, text: str) -> str | None:
        """Last resorts: a closing "so X", "so yes" or "(B)"."""
        ending = text[-WINDOW:]
        for match in reversed(list(wording.CONCLUSIONS.finditer(ending))):
            rest = ending[match.end() :]
            if not doubted(ending, match.start()) and len(wording.LONE_LETTER.findall(rest)) == 1:
                alone = self._alone(rest.strip())
                if alone and wording.LONE_LETTER.match(rest[skip_opening(rest) :]):
                    return alone
            if match[0].lower().startswith(("so", "th", "hence")) and (option := self._texts.get(as_words(rest))):
                return option
        aside = re.search(r"\(([A-EXY])\)\.?$", ending)
        if aside and not doubted(ending, aside.start()) and len(re.findall(r"\([A-EXY]\)", text)) == 1:
            return aside[1]
        return self._pointed_at(text) or wording.only_foreign_letter(text)

    def _pointed_at(self, text: str) -> str | None:
        """In a reply that names one letter only: "From here, C" and "that is option B"."""
        lone = wording.LONE_LETTER.finditer(text)
        named = {match[0] for match in lone if not re.match(r"A\s[a-z]", text[match.start() : match.start() + 3])}
        ending = text[-WINDOW:]
        for match in reversed(list(wording.POINTERS.finditer(ending))) if len(named) == 1 else ():
            rest, before = ending[match.end() :], ending[max(0, match.start() - 60) : match.start()]
            if wording.SET_ASIDE.search(before) or (not match[0].startswith(",") and doubted(ending, match.start())):
                continue
            if (letter := self._alone(rest)) in named and self._ends_with_letter(rest):
                return letter
        return None

    def _ends_with_letter(self, text: str) -> bool:
        """Whether nothing follows the letter that a text opens with, but perhaps its option's text or a reason."""
        rest = text[skip_opening(text) + 1 :].lstrip(".):,-–— (")
        return not as_words(rest) or as_words(rest) in self._texts or rest.startswith(("because", "since", "as "))

    def _declared(self, text: str) -> str | None:
        """What a text opens with, where an answer is expected."""
        text = text[skip_opening(text) :]
        if adverbs := wording.ADVERBS.match(text):
            rest = text[adverbs.end() :]
            text = text if self._option_at(text) else rest[skip_opening(rest) :]
        if wording.DISCUSSED.match(text):
            return None
        option = self._option_at(text)
        match = re.match(r"([A-EXYa-exy])(?![\w-]|[.']\w)", text)
        if option is not None and (match is None or re.match(r"\w\s\w", text)):
            return option
        if match is None:
            move = wording.MOVE_FIRST.match(text) or re.match(r'(left|right)(?=[.\n"]|$)', text, re.I)
            return wording.direction(move, text) if move else None
        letter, rest = match[1].upper(), text[1:]
        follows = re.match(r"[ \t]+([a-z].*)", rest)
        if wording.REJECTED.match(rest) or (letter == "A" and follows and not wording.NOT_NOUNS.match(follows[1])):
            return None
        if wording.HEDGE.match(rest) or rest.lstrip(wording.CLOSING).startswith("?"):
            return AMBIGUOUS
        labels = re.match(r"[)\].:]+[ \t]*|[ \t]+[-–—(][ \t]*", rest)
        named = self._texts.get(as_words(rest[labels.end() :].split("\n")[0])) if labels else None
        return AMBIGUOUS if named and named != letter and letter in OPTION_LETTERS else letter

    def _option_at(self, text: str) -> str | None:
        """The option whose text a clause consists of."""
        words = " ".join(text.split("\n")[0].casefold().split())
        for option in sorted(self._texts, key=len, reverse=True):
            rest = words[len(option) :]
            if words.startswith(option) and wording.ENDS_CLAUSE.match(rest) and not re.match(r"[.,]\d", rest):
                hedged = re.match(r"[\s,]*(?:or|maybe|perhaps|possibly)\b", rest)
                return AMBIGUOUS if hedged else self._texts[option]
        return None

    def _alone(self, line: str) -> str | None:
        """A line that opens with its answer: "C. A red coat", "B, because …" or "No, there is none"."""
        text = line[skip_opening(line) :][:WINDOW]
        if re.match(r"[A-EXYa-exy]\b", text) and not re.match(r"\w\s\w", text):
            return (
                self._declared(text) if wording.ENDS_CLAUSE.match(text[1:]) or wording.HEDGE.match(text[1:]) else None
            )
        if re.match(r"[A-EXY]\s(?:because|since|or|and)\b", text):
            return self._declared(text)
        return None if re.match(r"\d+[.)]\s+\S", text) else self._option_at(text)  # "1. First, …" is a list


def _normalized(text: str) -> str:
    """Unicode's compatibility form. It is taken piecewise, since a long run of accents costs quadratic time."""
    return "".join(unicodedata.normalize("NFKC", text[at : at + 1024]) for at in range(0, len(text), 1024))


def _without_wrappers(text: str) -> str:
    return _WRAPPERS.sub("", text).replace("’", "'").replace("\r", "")


def _cleaned(text: str) -> str:
    return wording.with_latin_punctuation(_MARKUP.sub(" ", _without_wrappers(text))).strip()


def _content(opening: str, text: str) -> tuple[str, bool]:
    """What a box or tag holds, given the text after its opening, and whether it was closed."""
    if not opening.endswith("{"):
        content, *closed = _TAG_END.split(text, maxsplit=1)
        return content, bool(closed)
    depth = 1
    for brace in re.finditer(r"[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()].replace("}", ""), True
    return text.replace("}", ""), False


def _box_at_end(reply: str) -> str:
    """The box or tag that ends a reply whose thought was never closed, as when a model forgets the closing marker."""
    ending = reply[-WINDOW:]
    for box in list(_BOXES.finditer(ending))[-1:]:
        content, closed = _content(box[0], ending[box.end() :])
        after = ending[box.end() + len(content) :]
        if closed and _AFTER_BOX.fullmatch(after.strip()) and without_reasoning(after):
            return ending[box.start() :]
    return ""
