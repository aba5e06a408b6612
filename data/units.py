"""Parting a quantity, such as `-$5` or `10 kg`, into its number and its unit."""

import re

_CURRENCY = (
    r"[A-Z]{0,3}[$€£¥₹₩₽₺₪]|(?:Rs|Rp|kr|Fr)\.?|zł|Kč"
    r"|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SEK|SGD|USD|ZAR"
)
_QUANTITY = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<currency>{_CURRENCY}) ?)?"
    r"(?P<number>\(?[-+]?[.,]?\d(?:[\d.,'’ ]{0,30}\d)?(?:[eE][-+]?\d+)?(?(open)|\)?)-?)"
    r"(?: {0,2}(?!(?i:st|nd|rd|th)\b)(?P<unit>(?:[^\W\d_]|[%‰°℃℉/$€£¥₹₩₽₺₪]){1,12}"
    r"(?:(?<=m)[23]| [^\W\d_]{1,3})?)\.?)?(?(open)\))"
)
_IN_ANY_CASE = re.compile(
    r"[kmµμ]g|[kcmµμn]m|[mcd]l|lb|oz|ft|mi|yd|cc|hp|ha|hr|yr|min|sec|mph|kph|rpm|bpm|ppm|psi|bar"
    r"|kcal|cal|kwh|sq ?ft|second|minute|hour|day|week|month|year|mile|gram|lit(re|er)|met(re|er)"
)
_PLURAL = re.compile(r"(?<=ch)es$|(?<=\w[^\Wsu])s$", re.IGNORECASE)
_KNOWN = re.compile(
    rf"(?:{_CURRENCY}|[%‰°℃℉]).*|(?:{_IN_ANY_CASE.pattern}|[gmshlLkKMVWt]|in|[mµμn]s|[kKMGT]i?B"
    r"|[kMGh]?(?:Hz|Pa)|[kmM][WVAJ]|dB|mm ?Hg|m?mol)[²³23]?(?:/.+)?"
)


def split_unit(text: str) -> tuple[str, str]:
    """The text of the number, with its sign, and the unit. With no unit, the text as it is."""
    found = _QUANTITY.fullmatch(text)
    if not (found and (found["currency"] or found["unit"])):
        return text, ""
    number = (found["sign"] or "") + found["number"]
    unit = found["unit"] or ""
    singular = _PLURAL.sub("", unit)
    if _IN_ANY_CASE.fullmatch(singular.lower()):
        unit = singular.lower()
    elif singular.isalpha() and len(singular) > 2:
        unit = singular
    return f"({number})" if found["open"] else number, (found["currency"] or "") + unit


def is_known_unit(unit: str) -> bool:
    """Whether it is surely a unit. Other letters after a number may be a code, as in 12A."""
    return bool(_KNOWN.fullmatch(unit))
