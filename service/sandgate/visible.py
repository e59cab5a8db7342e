"""Makes untrusted text safe to show to a person."""

# Characters that Python calls printable, but that draw nothing: Unicode's default-ignorable letters
# and marks, and the empty Braille cell.
_BLANK = frozenset(
    [
        *(0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0),
        *range(0x180B, 0x1810),
        *range(0xFE00, 0xFE10),
        *range(0xE0100, 0xE01F0),
    ]
)


def visible(text: str, keep_newlines: bool = False) -> str:
    r"""Replaces control, invisible and bidirectional characters with escapes such as `\u202e`.

    `keep_newlines` leaves line feeds and tabs as they are, for scripts and their output.
    """
    kept = "\n\t" if keep_newlines else ""
    escapes = {
        ord(character): character.encode("unicode_escape").decode()
        for character in set(text).difference(kept)
        if not character.isprintable() or ord(character) in _BLANK
    }
    return text.translate(escapes) if escapes else text
