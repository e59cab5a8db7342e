"""How long the console's pages take on a full journal: `python -m benchmarks.console`.

The run of 10,000 calls is real. The million stored calls are copies of a real run of 100.
"""

import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import Page, sync_playwright
from sqlalchemy import create_engine

from sandgate.demo import warehouse
from sandgate.journal import schema
from tests.console.setting import OFFLINE
from tests.harness import running

COPIES = 10_000
ROUNDS = 7
READS = "await asyncio.gather(*(get_task(task_id=f'T-{{1000 + n}}') for n in range({})))"
WRITES = "for n in range({}): await assign_task(task_id=f'T-{{1000 + n}}', worker='W-17')"


def copy_run(journal: Path, run_id: str) -> None:
    engine = create_engine(f"sqlite:///{journal}")
    numbers = f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION SELECT n + 1 FROM copy LIMIT {COPIES})"
    with engine.begin() as connection:
        for table, key in (schema.runs, "id"), (schema.calls, "run_id"):
            fresh = {key: f"{key} || printf('%05d', n)", "request_id": "NULL"}
            values = ", ".join(fresh.get(c.name, f'"{c.name}"') for c in table.columns)
            names = ", ".join(f'"{c.name}"' for c in table.columns)
            connection.exec_driver_sql(
                f"{numbers} INSERT INTO {table.name} ({names}) "
                f"SELECT {values} FROM copy, {table.name} WHERE {key} = ?",
                (run_id,),
            )
        assert connection.exec_driver_sql("SELECT count(*) FROM calls").scalar_one() > 1_000_000
    engine.dispose()


def measure(
    page: Page, service: psutil.Process, path: str, selector: str, expected: int
) -> tuple[float, float]:
    """Milliseconds: the service's mean CPU time, and the median until the page is drawn."""
    cpu, drawn = 0.0, []
    for _ in range(ROUNDS):
        page.goto("/tools")
        cpu -= sum(service.cpu_times()[:2])
        start = time.perf_counter()
        page.goto(path)
        page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
        drawn.append(time.perf_counter() - start)
        cpu += sum(service.cpu_times()[:2])
        assert page.locator(selector).count() == expected
    return 1000 * cpu / ROUNDS, 1000 * statistics.median(drawn)


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        config = {"mcpServers": {"warehouse": warehouse.SERVER}}
        with running(Path(folder), config) as service, service.client() as client:
            one, hundred, large = (client.execute(READS.format(n)) for n in (1, 100, 10_000))
            assert (large.state, large.call_count) == ("succeeded", 10_000)
            plan, longest = (client.execute(WRITES.format(n), preview=True) for n in (500, 10_000))
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=OFFLINE
            )
            page = browser.new_page(base_url=service.http)
            page.goto(f"/sign-in#token={service.token}")
            page.get_by_text("Sign out").wait_for()

            process = psutil.Process(service.process.pid)
            times = {"A run of 1 call": measure(page, process, f"/runs/{one.id}", ".event", 1)}
            copy_run(next(Path(folder).rglob("journal.db")), hundred.id)
            for name, *what in [
                ("A run of 10,000 calls", f"/runs/{large.id}", ".event", 100),
                ("Its last calls", f"/runs/{large.id}?after=9900", ".event", 100),
                ("A plan of 500 calls", f"/runs/{plan.id}", ".plan tbody tr", 500),
                ("A plan of 10,000 calls", f"/runs/{longest.id}", ".plan tbody tr", 10_000),
                ("The list of runs", "/runs", "tbody tr", 50),
                ("The list, for a user with no runs", "/runs?user=nobody", ".empty", 1),
                ("The list, for a tool never called", "/runs?tool=no.such", ".empty", 1),
            ]:
                times[name] = measure(page, process, *what)

    print("| Page | Service CPU | Drawn | Against the first row |\n|---|---:|---:|---:|")
    _, baseline = next(iter(times.values()))
    for name, (cpu, drawn) in times.items():
        print(f"| {name} | {cpu:.0f} ms | {drawn:.0f} ms | {drawn / baseline:.1f} |")


if __name__ == "__main__":
    main()
