"""The script that runs one module of CPython's regression tests in a sandbox or outside one.

The caller adds a line that delivers `report`, since the tests print what they like.
"""

import importlib
import sys
import unittest
from fnmatch import fnmatch
from pathlib import Path

# Where .ci/install.d/cpython-tests.sh puts them, for an interpreter that does not include them.
sys.path[:0] = [f"{path}/cpython-tests" for path in sys.path if path.endswith("site-packages")]
support = importlib.import_module("test.support")

# CPython's own switches for platforms without these, such as WebAssembly.
support.has_fork_support = support.has_subprocess_support = False
support.use_resources = []
support.verbose = 0
importlib.import_module("test.support.strace_helper").requires_strace = lambda: unittest.skip("")


def each(suite):
    for test in suite:
        yield from each(test) if isinstance(test, unittest.TestSuite) else [test]


name, *left_out = Path("orders").read_text().split()
found = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.{name}"))
suite = unittest.TestSuite(
    test for test in each(found) if not any(fnmatch(test.id(), pattern) for pattern in left_out)
)
result, passed = unittest.TestResult(), []
result.addSuccess = passed.append
suite.run(result)
failures = {
    getattr(test, "test_case", test).id(): text for test, text in result.failures + result.errors
}
report = {"passed_count": len(passed), "failures": failures}
