"""Hides secrets in what is shown. The journal, and so a replay, keeps the true text."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from sandgate.config.root import Config
from sandgate.local_token import read_token
from sandgate.nesting import check_json_depth

MASK = "[masked]"
# Hiding a setting such as "true" or "admin" wherever it appears would garble ordinary output.
SHORTEST_SECRET = 8

_STRING = r'"(?:[^"\\]++|\\.)*+"?'  # the end may have been cut off
_SCALAR = re.compile(rf"{_STRING}|[^\s,:\[\]{{}}]+", re.DOTALL)
_STRUCTURE = re.compile(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


class Masker:
    def __init__(self, config: Config) -> None:
        secrets = {secret for secret in _own_secrets(config) if len(secret) >= SHORTEST_SECRET}
        secrets.update(value.get_secret_value().strip() for value in config.masking.values)
        forms = {form for secret in secrets if secret for form in _spellings(secret)}
        self._secrets = sorted(forms, key=len, reverse=True)

        names = "|".join(
            re.escape(form) for field in config.masking.fields for form in _spellings(field)
        )
        self._field = re.compile(rf'"(?i:{names})"\s*:\s*') if names else None
        self._quoted_field = re.compile(rf'\\"(?i:{names})\\')

    def text(self, text: str) -> str:
        """Hides secrets."""
        if present := [secret for secret in self._secrets if secret in text]:
            return re.sub("|".join(map(re.escape, present)), MASK, text)
        return text

    def json(self, text: str) -> str:
        """Hides secrets and named fields. Any text is accepted, and JSON stays JSON."""
        text = self._fields(text)
        masked = self.text(text)
        if masked is not text and not _is_json(masked) and _is_json(text):
            # The secret was a number, or began in the middle of an escape.
            return _SCALAR.sub(self._whole_value, text)
        return masked

    def _whole_value(self, value: re.Match[str]) -> str:
        masked = self.text(value[0])
        return masked if _is_json(masked) else f'"{MASK}"'

    def _fields(self, text: str) -> str:
        if self._field is None:
            return text
        kept, position = [], 0
        for field in self._field.finditer(text):
            start = field.start()
            if start >= position and text[start - 1 : start] != "\\":
                kept += [text[position : field.end()], f'"{MASK}"']
                position = _end_of_value(text, field.end())
        text = "".join([*kept, text[position:]])
        return _STRUCTURE.sub(self._inner_json, text) if self._quoted_field.search(text) else text

    def _inner_json(self, string: re.Match[str]) -> str:
        """Servers often wrap JSON in a string.

        Only whole JSON counts, or a script could hide part of an argument from its approver by
        putting a field's name in front of it.
        """
        if self._quoted_field.search(string[0]) and _is_json(string[0]):
            inner = json.loads(string[0])
            if _is_json(inner) and (masked := self._fields(inner)) != inner:
                return json.dumps(masked, ensure_ascii=string[0].isascii())
        return string[0]


def _own_secrets(config: Config) -> Iterator[str]:
    yield from (key.token.get_secret_value() for key in config.keys)
    yield read_token(config.data_dir) or ""
    for server in config.servers.values():
        yield from server.secrets()
    for webhook in config.webhooks:
        yield webhook.secret.get_secret_value().strip().removeprefix("whsec_")
    if config.database_url:
        url = config.database_url.get_secret_value()
        yield from map(unquote, re.findall(r"://[^:/]*:([^@]+)@", url))


def _spellings(text: str) -> set[str]:
    """As written, in a URL, in JSON, and in JSON within JSON."""
    forms = {text}
    for _ in range(2):
        forms |= {
            json.dumps(form, ensure_ascii=escaped)[1:-1]
            for form in forms
            for escaped in (True, False)
        }
    return forms | {form.replace("/", "\\/") for form in forms} | {quote(text, safe="")}


def _end_of_value(text: str, start: int) -> int:
    if not text.startswith(("[", "{"), start):
        scalar = _SCALAR.match(text, start)
        return scalar.end() if scalar else start
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        depth += _DEPTH.get(token[0], 0)
        if depth == 0:
            return token.end()
    return len(text)


def _is_json(text: str) -> bool:
    try:
        check_json_depth(text)
        json.loads(text, parse_int=str)
    except ValueError:
        return False
    return True
