"""Telling text, whose words and letters carry meaning, from codes and from a few categories."""

import re
from collections import Counter
from collections.abc import Collection

_MOST_PLAIN_CATEGORIES, _FEWEST_TEXTS = 40, 10
_CODE = re.compile(
    r"[\W\d_]*\d[\W\d_]*"  # A telephone number.
    r"|(?!https?:|www\.)(?=.*\d)[A-Za-z\d_#{}.:/+=-]+"  # c17308, or a UUID.
    r"|[A-Z_-]{1,8}"
    r"|[^\s@]+@[^\s@]+\.\w+"
)
_LAST_NUMBER = re.compile(r"\d+$")
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, which put no space between words."""
_SEVERAL_WORDS = re.compile(rf"\S[\s,;|/&_-]+\S|[{_UNSPACED}]{{4}}")


def are_codes(texts: Collection[str]) -> bool:
    """Whether these distinct cells are labels whose letters say nothing: `c17308`, `Store 12`."""
    stems = Counter(_LAST_NUMBER.sub("", text) for text in texts if len(text) < 100)
    if max(stems.values(), default=0) > 0.9 * len(texts):
        return True
    return sum(len(text) < 100 and bool(_CODE.fullmatch(text)) for text in texts) > 0.6 * len(texts)


def are_text(counts: dict[str, int]) -> bool:
    """Whether cells that occur this often are text: no codes, and seldom repeated or many names."""
    if len(counts) < _FEWEST_TEXTS or are_codes(counts):
        return False
    have_words = 4 * sum(bool(_SEVERAL_WORDS.search(text)) for text in counts) >= len(counts)
    are_many = len(counts) > _MOST_PLAIN_CATEGORIES
    seldom_repeat = 2 * len(counts) > sum(counts.values())
    return (have_words and are_many) or (seldom_repeat and (have_words or are_many))
