"""Each tenant's share of this replica: how many runs at once, and how many a second."""

import time
from collections import Counter

from sandgate.config.limits import TenantLimits
from sandgate.errors import Busy


class Quotas:
    def __init__(self, limits: TenantLimits) -> None:
        self._limits = limits
        self._running: Counter[str] = Counter()
        # When each tenant's past runs will have been paid for, at the permitted rate.
        self._paid_at: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        return self._running.total() > 0

    def enter(self, tenant: str) -> None:
        """Raises `Busy`. Otherwise `leave` must follow."""
        most, rate = self._limits.concurrent_runs, self._limits.runs_per_second
        if self._running[tenant] >= most:
            raise Busy(f"the tenant has {most} runs under way (tenant_limits.concurrent_runs)")
        now = time.monotonic()
        owed = max(self._paid_at.get(tenant, now) - now, 0)
        if owed > max(1 - 1 / rate, 0) + 1e-6:
            raise Busy(f"the tenant is over {rate:g} runs a second (tenant_limits.runs_per_second)")
        self._paid_at[tenant] = now + owed + 1 / rate
        self._running[tenant] += 1

    def leave(self, tenant: str) -> None:
        self._running[tenant] -= 1
