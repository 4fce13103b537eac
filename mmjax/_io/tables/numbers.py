"""Numbers as people write them: with a decimal point or a decimal comma, and with their thousands grouped."""

import functools
import re
import unicodedata

# What stands for "none" among numbers. Spreadsheets also write their errors, such as #DIV/0!.
_NO_NUMBER = re.compile(r"\?|-{1,3}|[.–—]|n/?a|n\.a\.|nan|none|null|<na>|\\n|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+|[0-9]+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_LONGEST_NUMBER = 400
_AMOUNT = re.compile(r"[(+-]?[$€£¥₹<>~] ?-?[0-9][0-9., ]*\w?\)?|[(+-]?[0-9][0-9., ]*[$€£¥₹%)]|-?[0-9]+[.,][0-9]+ ?\w+")


def readings(text: str) -> dict[str, float]:
    """Its value under each decimal mark that makes it a number."""
    return _readings(text) if len(text) <= _LONGEST_NUMBER else {}


@functools.lru_cache(maxsize=2**14)
def _readings(text: str) -> dict[str, float]:
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return {mark: float(text.translate(_PLAIN[mark])) for mark, form in _PATTERNS.items() if form.fullmatch(text)}


def is_no_number(text: str) -> bool:
    return bool(_NO_NUMBER.fullmatch(text))


def is_amount(text: str) -> bool:
    """A number with a sign or a unit, such as $4.50, 45 % or 2.5 kg."""
    return bool(_AMOUNT.fullmatch(text))
