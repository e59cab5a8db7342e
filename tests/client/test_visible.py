import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.visible import visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jclear", r"\x1b[2Jclear"),
        ("pay\u202e001", r"pay\u202e001"),
        ("a\rb\nc\x9b", r"a\rb\nc\x9b"),
        ("zero\u200bwidth\u3164\U000e0041\ufe01", r"zero\u200bwidth\u3164\U000e0041\ufe01"),
        ("\ud800", r"\ud800"),
        ("naïve 倉庫 שלום 📦 C:\\dir", "naïve 倉庫 שלום 📦 C:\\dir"),
    ],
)
def test_hidden_characters_show_and_others_stay(text, shown):
    assert visible(text) == shown


def test_newlines_and_tabs_can_be_kept():
    assert visible("a\n\tb\r", keep_newlines=True) == "a\n\tb\\r"


@given(st.text())
def test_nothing_hidden_is_left(text):
    shown = visible(text)
    assert not {unicodedata.category(c) for c in shown} & {"Cc", "Cf", "Zl", "Zp"}
    assert visible(shown) == shown
