"""How a reply declares an answer, doubts one, or says that it will move: in English, then in other languages."""

import re
from collections.abc import Iterator

WINDOW = 400
"""How much of what follows a lead-in can matter. It keeps the time linear in the length of the reply."""
AMBIGUOUS = ""
"""A declaration that names no single letter. It outranks earlier declarations, as any later one does."""

LONE_LETTER = re.compile(r"(?<![\w'’-])[A-EXY](?![\w'’-])")
_OPENING = re.compile(r"""(?:[\s:=\-–—>#(\[{<"'“‘]|(?:the\s)?(?:option|choice|letter)\b)*""", re.I)
CLOSING = """ \t)]}>"'”’"""
ENDS_CLAUSE = re.compile(r"\s*(?:$|[.,;:!)\]}\"'(<–—]|-\s)|[ \t]*\n")

# What announces an answer.
_SURELY = (
    r"(?:(?:therefore|thus|then|hence|clearly|definitely|certainly|indeed|actually|still|now|probably|(?:most\s)?likely)"
    r"\b[\s,]{0,3})"
)
ADVERBS = re.compile(rf"{_SURELY}+", re.I)
LEAD_INS = re.compile(
    r"""
      \b(?:answer|choice|action|decision|option|selection|response|letter|move)["']?\s{0,9}[:=]
    | \b(?:answer|choice|action|decision|option|selection|letter)(?:\s(?:here|to\s(?:the|this)\squestion))?
        \s(?:is|(?:would|should|must|will|has\sto)\sbe|(?:seems|appears)\sto\sbe)\b
    | 答案\s?[是为:]
    | \b(?:choose|choosing|chose|select|selecting|pick|picking|go(?:ing)?\swith|opt\sfor|answer(?:\swith)?
        |(?:reply|respond)\swith|(?:'d|would|'ll|will)\ssay)\b(?!["']?\s{0,9}[:=])
    """,
    re.I | re.X,
)
FIRM_LEAD_INS = re.compile(
    rf"""\b(?:answer|choice|option),?\s{_SURELY}is\b
    | \b(?:answer|choice|decision)\s?(?:[–—→]|-+>?\s|=>)
    | \b(?:answer|choice)\s(?:remains|stays|becomes)\b
    | \b(?:final|guess|pick|verdict|conclusion|result|ans)\s?:
    | \bmy\s(?:best\s|final\s)?(?:guess|pick)\sis\b
    | \bI(?:'m|\sam|'ll|\swill)?\s
        (?:lean(?:ing)?\stowards?|stick(?:ing)?\swith|settle\son|vote(?:\sfor)?|answering)\b""",
    re.I | re.X,
)
"""Unlike `LEAD_INS`, these count even after a word that sets an option aside."""
VERDICTS = re.compile(
    r"\b([A-EXY])\)?\s(?:is|seems|looks)\s(?:(?:the|my)\s)?(?:correct|right(?!\s(?:of|next|behind|in)\b)|best|(?:final\s)?answer)\b"
)
CONCLUSIONS = re.compile(
    r"\b(?:so|thus|therefore|hence|but|I\s(?:think|believe|guess)|it(?:\sis|'s|\smust\sbe))\b,?|[:→]|=>|->", re.I
)
POINTERS = re.compile(
    r"""(?:,\s|\s[-–—]\s|—|^(?:probably|(?:most\s)?likely|definitely|clearly)\s|\((?=option\s)
      | \b(?:corresponds?(?:ing)?\sto|match(?:es|ing)|(?:that|which)(?:\sis|'s)|i\.e\.,?|leaves|leaving|points\sto
          |(?:makes|making)\sit|it\s(?:has\sto|should)\sbe|it(?:\sis|'s)\s(?:probably|(?:most\s)?likely))\s)""",
    re.I | re.X,
)

# What keeps a letter from being an answer.
_DOUBTS = re.compile(
    r"(?:\b(?:not|never|cannot|if|whether|unless|before|could|might|may|either|than|otherwise"
    r"|wrong|incorrect|mistake|alternat\w+|tempt\w+)|n't)\b[^.,;:!?\n]*$|\b(?:second|other)(?:[\s-]best|\spossible)?\s$",
    re.I,
)
_CONDITION = re.compile(r"\b(?:if|otherwise)\b[^.;:!?\n]*$", re.I)
_REASON = re.compile(  # a "not" inside a reason denies nothing about the conclusion
    r"^(?s:.*)\b(?:so|therefore|thus|hence|but)\b"
    r"|\b(?:since|because|as|given)\b[^.,;:!?\n]*\b(?=the\s(?:\w+\s)?$)",
    re.I,
)
_UNREAL = re.compile(r"\bwould\b|'d\b", re.I)
HEDGE = re.compile(
    r"""[\s)\]"',]*(?:or|and|/|&|,)\s*(?:(?:maybe|perhaps|possibly|option)\s)*[(\["']?"""
    r"(?:[B-EXY]\b|A\b(?!\s[a-z])|[a-exy]\b(?!\s[a-z]))(?!\)?\s(?:is|are|was|would|does|seems)\b)"
)
NOT_NOUNS = re.compile(r"(?:because|since|as|is|was|which|and|or|but|given|based|seems|for|with|here|then|to)\b", re.I)
REJECTED = re.compile(r"\s*(?:is|seems|looks)\s(?:not|wrong|incorrect|unlikely)\b|\s*(?:isn't|cannot|can't)\b", re.I)
SET_ASIDE = re.compile(
    r"\b(?:reject\w*|eliminat\w+|exclud\w+|discard\w*|rul(?:e[sd]?|ing)\sout|runner-up)"
    r"(?:\s(?:answer|option|choice))?\s?:?$",
    re.I,
)
DISCUSSED = re.compile(
    r"""[A-EXY]\)?\s(?:\([^()\n]{1,60}\)\s)?
    (?: would\b(?!\sbe\s(?:correct|right|best|the\s(?:correct|right|best)|my))
      | (?:could|might|fails?|misses|ignores|assumes|requires|implies|means|overlooks|(?:over|under)?counts|doesn't)\b
      | does\snot\b
      | (?:is|seems|looks)\s(?:too|tempting|a\s(?:trap|distractor)|(?:correct|right)\s(?:only|if|when))\b )""",
    re.X,
)
REBUTTAL = re.compile(
    r"""(?:^|(?<=[.!]\s))[^\w\n]{0,6}(?:
        why\s[^.\n]{0,40}\b(?:not|wrong|incorrect|others?|fail\w*|n't)\b | why\snot\b
      | (?:(?:as\sfor|analysis\sof|regarding)\s)?(?:the\s)?
        (?:others\b|(?:other|remaining|wrong|incorrect|rejected|eliminated)\s(?:option|choice|answer)s\b)
      | (?:ruled\sout|rejected|eliminated|incorrect|wrong|not|alternatives)\s?: )""",
    re.I | re.X | re.M,
)

# Going through the options line by line.
LABELLED_LINE = re.compile(r"[^\w\n]{0,6}(?:option\s)?\(?([A-EXY])(?:[.):]|\s[-–—(]|$)(.*)", re.I)
APPROVED = re.compile(r"[-–—:(,.]\s{0,3}(?:(?:this|that|it)\sis\s)?(?:correct|matches|fits)\b|[✓✔✅]", re.I)
FAULTED = re.compile(r"\b(?:no|not|wrong|incorrect|too|false|miss\w+)\b|n't|[✗✘❌]", re.I)

# Moving on.
WANTS_VIEW = re.compile(
    r"\b(?:need|want|let\sme|I'll|I\swill)\b[^.\n]{0,40}\b(?:another|other|different|better|more)\s(?:view|angle)", re.I
)
_MOVE = (
    r"(?:move|moving|go|going|turn|step|rotate)\s(?:the\s(?:camera|view)\s)?(?:to\s)?(?:the\s|my\s)?"
    r"(left|right|(?:counter|anti)-?\s?clockwise|clockwise)\b"
)
MOVE_FIRST = re.compile(_MOVE, re.I)
MOVE_INTENDED = re.compile(
    r"(?:(?:^|[.!:;\n]\s{0,9}|\bso\s)(?=move\b|go\b|turn\b)|^(?=moving)|\blet(?:'s|\sme)\s"
    r"|\b(?:I|we)(?:'ll|'m|'d)?\s(?:(?:am|will|shall|should|must|need|want|would|like|going|have|to|now)\s){0,4})"
    + _MOVE,
    re.I,
)


def as_words(text: str) -> str:
    """The form in which a piece of a reply is compared with an option."""
    return " ".join(text.casefold().split()).strip(CLOSING + "([.!")


def skip_opening(text: str) -> int:
    """Where a text begins, past any brackets, bullets and words such as "option"."""
    match = _OPENING.match(text)
    return match.end() if match else 0


def doubted(text: str, position: int) -> bool:
    """Whether the clause leading up to `position` denies or merely supposes what follows."""
    before = text[max(0, position - 100) : position]
    condition = _CONDITION.search(before)
    unreal = condition and _UNREAL.search(condition[0] + text[position : position + 16])
    return bool(unreal or _DOUBTS.search(_REASON.sub("", before)[-60:]))


def under_discussion(text: str, position: int) -> bool:
    """Whether the letter at `position` is being weighed or ruled out, rather than given as the answer."""
    return bool(DISCUSSED.match(text, position) or SET_ASIDE.search(text[max(0, position - 60) : position]))


def closing_letter(text: str) -> str | None:
    """A letter that stands alone as the last line or sentence. After another such letter, it is part of a list."""
    match = re.search(r"(?:[.!?]\s+|\n\s*)[(\[]?([A-EXY]|(?<=\n)[a-exy])[)\].]*$", text[-WINDOW:])
    if match is None:
        return None
    letter, before = match[1].upper(), text[-WINDOW:][: match.start()].strip().rpartition("\n")[2]
    listed = re.fullmatch(r"\W*([A-EXY])\W*", before)
    return AMBIGUOUS if (listed and listed[1] != letter) or re.search(r"\b(?:or|and)$", before) else letter


def direction(move: re.Match[str], text: str) -> str:
    """The letter of a move that was found in `text`. "Left or right" is ambiguous."""
    if re.match(r"\s?(?:\?|/|,?\s?or\b)", text[move.end() : move.end() + 8]):
        return AMBIGUOUS
    return "X" if move[1].lower() in ("left", "clockwise") else "Y"


# Other languages.

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese and Korean
_BESIDE_LATIN = re.compile(rf"(?<=[{_UNSPACED}])(?=[A-Za-z])|(?<=[A-Za-z])(?=[{_UNSPACED}])")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("。।۔", ". ")
    | dict.fromkeys("、،", ", ")
    | dict.fromkeys("【「『《〈«„", " (")
    | dict.fromkeys("】」』》〉»", ") ")
    | {"؟": "?", "\u200e": "", "\u200f": ""}
)
_LOOKALIKES = dict(zip("\u0410\u0412\u0421\u0415\u0425\u0391\u0392\u0395", "ABCEXABE", strict=True))
_LOOKALIKE = re.compile(rf"(?<!\w)[{''.join(_LOOKALIKES)}](?=\W*$|[.,)*\n])")
_OWN_ALPHABET = re.compile(r"\b[БГДΓΔ]\b")  # options counted in Cyrillic or Greek, where a look-alike has another place

_CUES = re.compile(
    r"""\b(?:antwort|lösung|réponse|respuesta|resposta|risposta|antwoord|odpowied[źz]|odpově[ďd]|odgovor|svar(?:et)?
        |vastaus|válasz|răspuns(?:ul)?|cevap|cevab\u0131m?|yan\u0131t|jawaban(?:nya)?|jawapan(?:nya)?|đáp\sán|trả\slời
        |jibu|sagot|ответ|відповідь|отговор(?:ът)?|απάντηση
        |wähle|choisis|choix|elijo|escojo|escolho|scelgo|kies|wybieram|выбираю|выбор|chọn|pilih|memilih)\b
    | 答案|答え|正解|回答|解答|答(?=\s?:)|选择|選擇|選択|[选選](?![项項択])|정답|답|선택|คำตอบ|ค\u0e4d\u0e32ตอบ
    | إجابة|إجابت|جواب|پاسخ|תשובה|उत्तर|जवाब|উত্তর""",
    re.I | re.X,
)
_DENIALS = re.compile(
    r"""\b(?:not|nicht|keine?|falsch\w*|wenn|falls|wäre|pas|faux|fausse|serait|no|não|non|niet|geen|nie|není|inte|ikke
        |ei|nem|nu|değil\w*|yanl\u0131ş|bukan|tidak|salah|không|sai|incorre[ct]\w*|errad[ao]|sbagliat[ao]|si|sería|seria
        |не|ні|если|неверн\w*|неправильн\w*|δεν|ليست?|لا|نیست|לא|אינה|नहीं)(?!\w)
    | 不|没|沒|非(?!常)|错|錯|排除|如果|无法|無法|ない|ません|なく|違|誤|아니|아닙|않|틀|ไม่""",
    re.I | re.X,
)
_JOINER = (
    r"(?:oder|und|ou|et|o|u|y|e|oppure|of|en|lub|albo|i|eller|och|og|veya|ve|atau|dan|hoặc|và|или|либо|и|або|ή"
    r"|或者?是?|和|与|與|及|跟|还是|還是|または|もしくは|か|と|や|또는|혹은|이?나|와|과|หรือ|และ|أو|و|یا|או|या|और)"
)
_JOINED = re.compile(rf"(?<!\w)([A-EXY]\)?)[\s,]{{1,4}}{_JOINER}(?:\s{{1,4}}(?:l[ae]\s)?)(?=\(?[A-EXY](?!\w))")
_LETTER = re.compile(r"(?<![\w'’-])[A-EXY](?![\w-]|'(?!d[\u0131iu]r|yi)\w)")
_WORD_AT_START = re.compile(r"[AEY]\s(?!(?:ist|est|es|é|è|is|är|er|on)\s)[a-zà-ž]")  # "A resposta", "Y luego"
_CLAUSE_END = re.compile(r"[.;!?\n]|,(?!\s*\(?[A-EXY]\s*(?:[,.)\n]|$))")
_OTHER_SCRIPT = re.compile(rf"[\u0370-\u0dff{_UNSPACED}]")
_ENGLISH = re.compile(
    r"\b(?:the|is|are|was|be|of|and|or|but|it|to|this|that|in|on|at|by|for|from|with|about|than|like|see|can|I|my|not"
    r"|a|an|out|near|behind|view|person|camera|letter|option|maybe|perhaps|possibly|\w{2,12}(?:ing|ed))\b",
    re.I,
)


def with_latin_punctuation(text: str) -> str:
    """The text with English stops and brackets, spaces around Latin letters, and `or` between joined letters."""
    if not text.isascii():
        text = _BESIDE_LATIN.sub(" ", text.translate(_PUNCTUATION))
        if not _OWN_ALPHABET.search(text):
            text = _LOOKALIKE.sub(lambda letter: _LOOKALIKES[letter[0]], text)
    return _JOINED.sub(r"\1 or ", text)


def foreign_statements(text: str) -> Iterator[tuple[int, str]]:
    """Each clause that has a word for "answer" or "choose", a letter and no denial, with its position."""
    for cue in _CUES.finditer(text):
        before = _CLAUSE_END.split(text[max(0, cue.start() - 60) : cue.start()])[-1]
        rest = re.sub(r"^([^.\n:]{0,30}:)\s+", r"\1 ", text[cue.end() : cue.end() + 120])
        after = _CLAUSE_END.split(rest, maxsplit=1)[0]
        if not rest[len(after) :].startswith("?") and (letter := _one_letter(before + cue[0] + after)) is not None:
            yield cue.end() + len(after), letter


def only_foreign_letter(text: str) -> str | None:
    """The one letter that a short reply in any other language names, if it ends a clause or the script is not Latin."""
    other_script = _OTHER_SCRIPT.search(text)
    if len(text) > WINDOW or "?" in text or (not other_script and (_ENGLISH.search(text) or len(text.split()) < 3)):
        return None
    clauses = [clause for clause in _CLAUSE_END.split(text) if _letters(clause)]
    if len({letter[0] for clause in clauses for letter in _letters(clause)}) != 1:
        return None
    last = clauses[-1].rstrip(" )")
    return _one_letter(last) if len(last) - _letters(last)[-1].end() <= (6 if other_script else 0) else None


def _letters(clause: str) -> list[re.Match[str]]:
    start = len(clause) - len(clause.lstrip())
    return list(_LETTER.finditer(clause, start + bool(_WORD_AT_START.match(clause, start) and " or " not in clause)))


def _one_letter(clause: str) -> str | None:
    letters = _letters(clause)
    if not letters:
        return None
    # What follows a colon or a bracket is the option's text, which may well be a "No".
    said = clause[: letters[0].end()] + re.split(r"[:(]|\s[-–—]\s", clause[letters[0].end() :])[0]
    if _DENIALS.search(said):
        return None
    return letters[0][0] if len({letter[0] for letter in letters}) == 1 else AMBIGUOUS
