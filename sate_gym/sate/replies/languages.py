"""Find the letter that a reply declares in a language other than English."""

import re
from collections.abc import Iterator

from sate_gym.sate.replies.wording import AMBIGUOUS, WINDOW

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


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Each clause that has a word for "answer" or "choose", a letter and no denial, with its position."""
    for cue in _CUES.finditer(text):
        before = _CLAUSE_END.split(text[max(0, cue.start() - 60) : cue.start()])[-1]
        rest = re.sub(r"^([^.\n:]{0,30}:)\s+", r"\1 ", text[cue.end() : cue.end() + 120])
        after = _CLAUSE_END.split(rest, maxsplit=1)[0]
        if not rest[len(after) :].startswith("?") and (letter := _one_letter(before + cue[0] + after)) is not None:
            yield cue.end() + len(after), letter


def only_letter(text: str) -> str | None:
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
