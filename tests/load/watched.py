"""The `sandgate` command, with two more gauges for what cannot be seen from outside."""

import asyncio
import runpy
import sys

from prometheus_client import Gauge

Gauge("load_tasks", "Unfinished tasks.").set_function(lambda: len(asyncio.all_tasks()))
Gauge("load_blocks", "Blocks that Python has allocated.").set_function(sys.getallocatedblocks)
runpy.run_module("sandgate", run_name="__main__")
