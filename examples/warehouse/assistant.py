"""A warehouse assistant: `python assistant.py MODEL REQUEST`. Its plans wait in the console."""

import sys

from anthropic import Anthropic

from sandgate import Client

anthropic, sandgate = Anthropic(), Client()
prompt = sandgate.prompt(user="shift-lead")
setup = {"model": sys.argv[1], "system": prompt.instructions, "max_tokens": 2000}
tools, chat = prompt.tools_for("anthropic"), [{"role": "user", "content": sys.argv[2]}]
while True:
    reply = anthropic.messages.create(**setup, tools=tools, messages=chat)
    if not (results := sandgate.tool_results(prompt, reply.content, preview=True)):
        break
    chat += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(*(block.text for block in reply.content if block.type == "text"))
