"""`sandgate demo`."""

from tempfile import TemporaryDirectory

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Column, Table

from sandgate.cli.connect import private_service
from sandgate.cli.screen import out
from sandgate.config.root import Config
from sandgate.demo import expenses
from sandgate.demo.comparison import CHARACTERS_PER_TOKEN, compare


async def demonstrate(backend: str) -> bool:
    """Returns whether every way gave the right answer."""
    console = Console(markup=False, highlight=False)
    out.line(expenses.QUESTION, "bold")
    out.line(f"The answer takes {expenses.CALLS} calls to an MCP server. This script makes them:")
    script = Syntax(expenses.SCRIPT.strip(), "python", theme="ansi_dark", word_wrap=True)
    console.print(Padding(script, (1, 0, 1, 1), expand=False))

    with TemporaryDirectory(prefix="sandgate-demo-") as folder:
        settings = {"mcpServers": {"expenses": expenses.SERVER}, "sandbox": {"backend": backend}}
        config = Config.model_validate({**settings, "data_dir": folder})
        async with private_service(config, scripts=True) as (client, backend):
            ways = [way async for way in compare(client)]

    by_calls, _, by_script, _ = ways
    out.line(f"In a sandbox ({backend} backend) the script printed:")
    out.line()
    for line in by_script.answer.splitlines():
        out.line(f"  {line}", "green")

    right = expenses.direct_answer()
    figures = ("Turns", "Calls", "Peak\ncontext", "Cumulative\ncontext")
    table = Table("Way", *(Column(f, justify="right") for f in figures), "Answer", box=box.SIMPLE)
    for way in ways:
        numbers = (way.turns, way.calls, way.peak_tokens, way.cumulative_tokens)
        verdict = "correct" if way.answer == right else "WRONG"
        table.add_row(way.way, *(f"{number:,}" for number in numbers), verdict)
    console.print(table)

    ratio = by_calls.peak_tokens / by_script.peak_tokens
    out.line(f"With a script, the peak context is {ratio:.0f} times smaller.", "bold")
    out.line(f"Context is in tokens, an estimate: characters / {CHARACTERS_PER_TOKEN}.", "dim")
    out.line(
        "No model ran: its turns are scripted. The tool calls and the sandbox are real.", "dim"
    )
    out.line("Each answer is checked against one computed directly from the data.", "dim")
    return all(way.answer == right for way in ways)
