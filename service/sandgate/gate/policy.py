"""Decides whether a call is allowed, asked about or denied. No I/O."""

import fnmatch
import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sandgate.config.access import Action, Rule

if TYPE_CHECKING:
    from sandgate.config.condition import Condition

__all__ = ["Action", "Policy", "Verdict"]


class Verdict(NamedTuple):
    action: Action
    rule: str


_READ = Verdict(Action.ALLOW, "default: the tool is read-only")
_WRITE = Verdict(Action.ASK, "default: the tool is not marked read-only")


def _glob(patterns: Sequence[str] | None) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns or ["*"])))


class _CompiledRule:
    def __init__(self, index: int, rule: Rule) -> None:
        self.index = index
        self.tool, self.tenant, self.user = map(_glob, (rule.tool, rule.tenant, rule.user))
        self.patterns = rule.tool
        self.max_calls = rule.max_calls
        self.condition: Condition | None = None
        self.label = f"policy[{index}]: {rule.action} {', '.join(rule.tool)}"
        if rule.when:
            from sandgate.config import condition  # loading CEL takes a tenth of a second

            self.condition = condition.Condition(rule.when)
            self.label += f" when {' '.join(rule.when.split())}"
        if rule.max_calls:
            self.label += f", at most {rule.max_calls} a run"
        self.verdict = Verdict(rule.action, self.label)


class Policy:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [_CompiledRule(index, rule) for index, rule in enumerate(rules)]
        # Users are many and tools are few, so only the match on the tool is kept.
        self._for_tool = functools.lru_cache(maxsize=65_536)(self._match_tool)

    def decide(
        self,
        wire_name: str,
        read_only: bool,
        tenant: str,
        user: str,
        arguments: dict[str, Any],
        counts: Counter[int],
    ) -> Verdict:
        """`counts` holds the run's calls under each capped rule, and is updated."""
        for rule in self._candidates(wire_name, tenant, user):
            if rule.condition:
                holds = rule.condition.evaluate(arguments, wire_name, tenant, user)
                if isinstance(holds, str):
                    return Verdict(Action.DENY, f"{rule.label} could not be evaluated: {holds}")
                if not holds:
                    continue
            if rule.max_calls:
                counts[rule.index] += 1
                if counts[rule.index] > rule.max_calls:
                    return Verdict(Action.DENY, f"{rule.label}; this run has used them up")
            return rule.verdict
        return _READ if read_only else _WRITE

    def standing(self, wire_name: str, read_only: bool, tenant: str, user: str) -> Verdict:
        """What happens to a call that meets no rule's `when`."""
        verdicts = self._possible(wire_name, read_only, tenant, user)
        return Verdict(verdicts[-1].action, "; otherwise ".join(each.rule for each in verdicts))

    def hides(self, wire_name: str, read_only: bool, tenant: str, user: str) -> bool:
        """Whether the tool is denied whatever the arguments."""
        verdicts = self._possible(wire_name, read_only, tenant, user)
        return all(verdict.action is Action.DENY for verdict in verdicts)

    def unmatched(self, wire_names: Iterable[str]) -> list[str]:
        """The patterns that match no tool, which are probably misspelt."""
        names = list(wire_names)
        return [
            f"policy[{rule.index}]: {pattern}"
            for rule in self._rules
            for pattern in rule.patterns
            # These tools come with requests, so they cannot be known at start.
            if not pattern.startswith(("caller.", "saved."))
            and not any(map(_glob([pattern]).match, names))
        ]

    def _match_tool(self, wire_name: str) -> tuple[_CompiledRule, ...]:
        return tuple(rule for rule in self._rules if rule.tool.match(wire_name))

    def _candidates(self, wire_name: str, tenant: str, user: str) -> list[_CompiledRule]:
        rules = self._for_tool(wire_name)
        return [rule for rule in rules if rule.tenant.match(tenant) and rule.user.match(user)]

    def _possible(self, wire_name: str, read_only: bool, tenant: str, user: str) -> list[Verdict]:
        verdicts = []
        for rule in self._candidates(wire_name, tenant, user):
            verdicts.append(rule.verdict)
            if not rule.condition:
                return verdicts
        return [*verdicts, _READ if read_only else _WRITE]
