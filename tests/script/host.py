"""Plays the host's part for a script in a real sandbox."""

import json
import textwrap
from dataclasses import dataclass, field

from sandgate_bridge.messages import Answer, Call, Ended, Ending, File, Job, Outcome, Output

NAMES = {name: [f"shop.{name}"] for name in ("echo", "fail", "never", "write")}


def reply(text="", outcome=Outcome.RESULT, **extra):
    """An answer that has no id yet."""
    tail = json.dumps(extra).encode() if extra else b""
    return Answer(0, outcome, len(tail), text.encode() + tail)


def saved_script(source, names=NAMES):
    def answer(arguments):
        source_text = textwrap.dedent(source)
        return reply(source_text, Outcome.SCRIPT, names=names, modules={}, arguments=arguments)

    return answer


TOOLS = {
    "shop.fail": lambda arguments: reply("shelf locked", Outcome(arguments.get("how", "error"))),
    "shop.never": lambda arguments: None,
    "shop.write": lambda arguments: reply(outcome=Outcome.WITHHELD),
}


@dataclass
class Run:
    messages: list = field(default_factory=list)

    def of(self, kind):
        return [message for message in self.messages if isinstance(message, kind)]

    def output(self, descriptor):
        return b"".join(part.body for part in self.of(Output) if part.descriptor == descriptor)

    @property
    def stdout(self):
        return self.output(1).decode()

    @property
    def stderr(self):
        return self.output(2).decode()

    @property
    def ended(self):
        return self.messages[-1]

    @property
    def error(self):
        assert self.ended.ending == Ending.RAISED, self.ended
        return self.ended.body.decode()

    @property
    def printed(self):
        """The output of a run that went well and had nothing to warn of."""
        assert self.ended.ending == Ending.FINISHED, self.ended.body.decode()
        assert not self.stderr
        return self.stdout

    @property
    def arguments(self):
        return [json.loads(call.body) for call in self.of(Call)]

    @property
    def files(self):
        return {file.name: file.body for file in self.of(File)}

    @property
    def clock(self):
        return [reading for call in self.of(Call) for reading in call.clock]


def job_for(source, **fields):
    defaults = Job(NAMES, {}, "5e" * 32, False, 60, 512, [], textwrap.dedent(source).encode())
    return defaults._replace(**fields)


async def play(sandbox, job, files=None, tools=None, on_message=None):
    """Runs a job. Any tool that `tools` does not name echoes its arguments.

    `on_message(message, sandbox)` takes the answering over.
    """
    tools, run = TOOLS | (tools or {}), Run()
    sandbox.start(job, files or {})
    while not (run.messages and isinstance(run.ended, Ended)):
        message = await sandbox.receive()
        run.messages.append(message)
        if on_message:
            on_message(message, sandbox)
        elif isinstance(message, Call):
            if message.tool not in tools:
                sandbox.answer(Answer(message.id, Outcome.RESULT, 0, message.body))
            elif answer := tools[message.tool](json.loads(message.body)):
                sandbox.answer(answer._replace(id=message.id))
    return run
