"""Splitting a quantity, such as `-$5` or `10 kg`, into its number and its unit."""

import re

_SIGNS = "$¢£¥฿₠-₿円元원"
_CURRENCY = (
    rf"[A-Z]{{0,3}}[{_SIGNS}]|(?:Rs|Rp|kr|Fr)\.?|RM|zł|Kč"
    r"|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SEK|SGD|USD|ZAR"
)
_QUANTITY = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<currency>{_CURRENCY}|%) ?)?"
    r"(?P<number>\(?[-+]?[.,]?\d(?:[\d.,'’ ]{0,30}\d)?(?:[eE][-+]?\d+)?(?(open)|\)?)-?)(?:[.,]-)?"
    r"(?: {0,2}(?!(?i:st|nd|rd|th)\b)"
    rf"(?P<unit>(?:[^\W\d_]|[%‰°℃℉·\"″{_SIGNS}]|/(?:100 ?(?=[a-z]))?){{1,12}}"
    r"(?:(?:(?<=m)|(?<=ft)|\^)[23]|\.? (?:[^\W\d_]{1,3}|feet|met(?:er|re)s))?)\.?)?(?(open)\))"
)
_NO_MONEY = re.compile(rf"(?P<before>{_CURRENCY})? *- *(?(before)|(?P<after>{_CURRENCY}))")
_IN_ANY_CASE = re.compile(
    r"[kmµ]g|[kcmµn]m|[mcd]l|lb|oz|ft|mi|yd|cc|b?hp|ha|hr|yr|min|sec|mph|kph|rpm|bpm|ppm|psi|bar"
    r"|kcal|cal|kwh|mah|mpg|kmpl|[kmg]bp|px|pt|sq ?ft|second|minute|hour|day|week|month|year"
    r"|mile|gram|lit(re|er)|met(re|er)"
)
_SYNONYMS = {"hr": "h", "hour": "h", "minute": "min", "sec": "s", "second": "s", "yr": "year"}
_SYNONYMS |= {"L": "l", "℃": "°C", "℉": "°F", "EUR": "€", "GBP": "£"}
_PLURAL = re.compile(r"(?<=ch)es$|(?<=\w[^\Wsu])s$", re.IGNORECASE)
_KNOWN = re.compile(
    rf"(?:{_CURRENCY}|[%‰°]).*|[\"″]|(?:{_IN_ANY_CASE.pattern}|[gmshlkKMVWt]|in|[mµn]s|[kKMGT]i?B"
    r"|[kMGh]?(?:Hz|Pa)|[kmM][WVAJN]|N·?m|dB|mm ?Hg|m?mol)(?:\^?[²³23])?(?:/.+)?"
)
_SIZES: tuple[dict[str, float], ...] = (
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    {"km": 1, "mile": 1.609344},
    {"ml": 1, "cc": 1, "cl": 10, "dl": 100, "l": 1e3},
    {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "day": 86_400},
    {"h": 1 / 24, "day": 1, "week": 7, "month": 365.25 / 12, "year": 365.25},
    {"kB": 1, "KB": 1, "MB": 1e3, "GB": 1e6, "TB": 1e9},
    {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9},
    {"mW": 1e-3, "W": 1, "kW": 1e3, "MW": 1e6, "hp": 745.7, "bhp": 745.7},
    {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9},
)
"""Units of one quantity, each with its size."""


def split_unit(text: str) -> tuple[str, str]:
    """The text of the number, with its sign, and the unit. With no unit, the text as it is."""
    if "-" in text and (found := _NO_MONEY.fullmatch(text)):  # As accountants write 0.
        return split_unit(f"{found['before'] or ''}0{found['after'] or ''}")
    found = _QUANTITY.fullmatch(text)
    if not (found and (found["currency"] or found["unit"])):
        return text, ""
    number = (found["sign"] or "") + found["number"]
    unit = (found["unit"] or "").replace("μ", "µ")
    singular = _PLURAL.sub("", unit)
    if _IN_ANY_CASE.fullmatch(singular.lower()):
        unit = singular.lower()
    elif singular.isalpha() and len(singular) > 2:
        unit = singular
    unit = (found["currency"] or "") + unit
    return f"({number})" if found["open"] else number, _SYNONYMS.get(unit, unit)


def conversion(unit: str, wanted: str) -> float:
    """How many of `wanted` make one `unit`, such as 1000 for `$M` and `$K`. 1 if it is unknown."""
    unit, wanted = (re.sub(f"^(?:{_CURRENCY})", "", each) for each in (unit, wanted))
    return next((size[unit] / size[wanted] for size in _SIZES if {unit, wanted} <= size.keys()), 1)


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_known_unit(unit: str) -> bool:
    """Whether it is surely a unit. Other letters after a number may be a code, as in 12A."""
    return bool(_KNOWN.fullmatch(unit))
