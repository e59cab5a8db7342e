"""Drives mixed work at a real service, with or without faults, and checks every answer."""

import argparse
import sys

from tests.load.drive import Plan, drive
from tests.load.faults import FAULTS

NEEDS = {"restart-postgres": "postgres", "fill-disk": "sqlite", "restart-docker": "docker"}

parser = argparse.ArgumentParser(prog="python -m tests.load", description=__doc__)
parser.add_argument("--runs", type=int, help="stop after this many runs, once the faults are over")
parser.add_argument("--seconds", type=float, help="or after this long")
parser.add_argument("--seed", type=int, help="decides the jobs and their order")
parser.add_argument("--callers", type=int, help="how many jobs are under way at once")
parser.add_argument("--backend", choices=["local", "docker"])
parser.add_argument("--database", choices=["sqlite", "postgres"])
parser.add_argument("--faults", nargs="+", choices=["all", *FAULTS], help="inflicted in turn")
parser.add_argument("--hold", type=float, help="for at least how many seconds an outage lasts")
plan = parser.parse_args(namespace=Plan())

possible = [name for name in FAULTS if NEEDS.get(name) in (None, plan.backend, plan.database)]
if "all" in plan.faults:
    plan.faults = possible
for name in set(plan.faults).difference(possible):
    parser.error(f"{name} needs {NEEDS[name]} as the backend or the database")

report = drive(plan)
print(*report.lines, *report.problems[:20], f"{len(report.problems)} problems", sep="\n")
sys.exit(bool(report.problems))
