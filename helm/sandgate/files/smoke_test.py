"""What `helm test` runs: a script in a runner pod, which calls a tool through the service."""

import sys

import sandgate


@sandgate.tool(read_only=True)
def helm_test_double(number: int) -> int:
    """Returns twice the number."""
    return 2 * number


with sandgate.Client() as client:
    run = client.execute("print(await helm_test_double(number=21))", tools=[helm_test_double])
print(f"run {run.id} {run.state}:", run.text)
sys.exit(run.state != "succeeded" or run.stdout != "42\n")
