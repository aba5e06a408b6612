"""Dates, months and times as people write them. Each becomes a number of days."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, TypeAlias, get_args

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
SECONDS_A_DAY = 86_400
HOURS, MINUTES = "h:mm", "m:ss"
"""The units of a column of times, by what a cell such as 12:30 means there."""

_MONTH_NAMES = (
    *("january januar janvier enero", "february februar février febrero", "march märz mars marzo"),
    *("april avril abril", "may mai mayo", "june juni juin junio", "july juli juillet julio"),
    *("august août agosto", "september septembre septiembre", "october oktober octobre octubre"),
    *("november novembre noviembre", "december dezember décembre diciembre"),
)
_MONTHS = {
    spelling: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"
} | {f"q{quarter + 1}": 3 * quarter + 1 for quarter in range(4)}
_CENTURY_TURNS_AT = 50

_ISO = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T]\d.*)?")
_YEAR, _GAP = r"(?P<y>(?:1[6-9]|2[01])\d\d)", r"(?:[-/., ]{0,2}| of | de )"
_ANY_YEAR = r"'?(?P<y>\d{4}|\d\d)"
_DAY, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W\d]{3,10}|q[1-4])"
_IN_ANY_ORDER = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_IN_ONE_ORDER = tuple(
    map(
        re.compile,
        (
            r"(?P<y>\d{4})[-/.年] ?(?P<m>\d\d?)[-/.月] ?(?P<d>\d\d?)[.日]?",
            rf"{_YEAR}[-/m年](?P<m>\d\d?)月?",
            rf"(?P<m>\d\d?)[-/]{_YEAR}",
            rf"{_NAME}{_GAP}{_YEAR}",
            rf"{_NAME}(?:-| ?')(?P<y>\d\d)",
            rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
            rf"{_DAY}{_GAP}{_NAME}{_GAP}{_ANY_YEAR}",
            rf"{_NAME}{_GAP}{_DAY}[-/., ]{{1,2}}{_ANY_YEAR}",
        ),
    )
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME_BEFORE_YEAR = re.compile(r"( \d\d:\d\d:\d\d(?: utc| gmt| [-+]\d{4})?)( \d{4})$")
_TIME_AFTER = re.compile(
    r"(?:,? |,? at |[t:](?=\d\d:\d\d:))(?P<time>\d\d?(?::[\d:.,]{2,15}(?: ?[ap]\.?m\.?)?| ?[ap]m))"
    r" ?(?:z|utc|gmt)?(?:(?P<hours>[-+]\d\d?):?(?P<minutes>\d\d)?)?$"
)
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<first>\d{1,4})"
    r"(?::(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
_SPELT_DURATION = re.compile(
    r"(?:(\d{1,6}) ?d(?:ays?)? ?)?(?:(\d{1,6}) ?h(?:(?:ou)?rs?)? ?)?"
    r"(?:(\d{1,6}) ?m(?:in(?:ute)?s?)? ?)?(?:(\d{1,6}) ?s(?:ec(?:ond)?s?)?)?"
)


def parse_time(text: str, unit: str = HOURS) -> float | None:
    """A time of day or a duration, in days, as a spreadsheet counts them."""
    text = text.lower()
    found = _CLOCK.fullmatch(text)
    if not (found and (found["second"] or found["half"])):
        if not (text and (found := _SPELT_DURATION.fullmatch(text))):
            return None
        days, hours, minutes, seconds = map(int, found.groups("0"))
        return days + (3600 * hours + 60 * minutes + seconds) / SECONDS_A_DAY
    hours, minutes, seconds = (int(found[part] or 0) for part in ("first", "second", "third"))
    if found["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (found["half"] == "p")
    elif not found["third"] and (unit == MINUTES or found["fraction"]):
        hours, minutes, seconds = 0, hours, minutes
    fraction = float((found["fraction"] or "0").replace(",", "."))
    time = (3600 * hours + 60 * minutes + seconds + fraction) / SECONDS_A_DAY
    return -time if found["minus"] else int(found["days"] or 0) + time


def parse_date(text: str, order: DateOrder | None) -> float | None:
    """Days since 1970. A month is its first day, and a time with no zone is in UTC.

    Without an `order`, a date whose day and month are both numbers must begin with its year.
    """
    if found := _ISO.fullmatch(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat("{}-{:0>2}-{:0>2}{}".format(*found.groups("")))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY
    text, time = _WEEKDAY.sub("", " ".join(text.lower().split())), 0.0
    text = _TIME_BEFORE_YEAR.sub(r"\2\1", text)
    if found := _TIME_AFTER.search(text):
        clock = parse_time(found["time"])
        if clock is None or clock > 1:
            return None
        zone = found["hours"] or "0"
        ahead = 60 * int(zone) + int(found["minutes"] or 0) * (-1 if "-" in zone else 1)
        text, time = text[: found.start()], clock - 60 * ahead / SECONDS_A_DAY
    if not (parts := _parts(text, order)):
        return None
    year = int(parts["y"])
    if len(parts["y"]) <= 2:
        year += 2000 if year < _CENTURY_TURNS_AT else 1900
    try:
        month = _MONTHS.get(parts["m"]) or int(parts["m"])
        day = datetime(year, month, int(parts.get("d") or 1), tzinfo=UTC)
    except ValueError:
        return None
    return day.timestamp() / SECONDS_A_DAY + time


def _parts(text: str, order: DateOrder | None) -> dict[str, str]:
    if found := _IN_ANY_ORDER.fullmatch(text):
        return dict(zip(order or "", found.group(1, 3, 4), strict=False))
    matches = (form.fullmatch(text) for form in _IN_ONE_ORDER)
    return next((found.groupdict() for found in matches if found), {})
