"""Copies a long transcript from one server to another. The model sees only a receipt."""

from sandgate import Client

SCRIPT = """
transcript = await get_transcript(meeting_id="M-204")
print(await attach_note(account="ACC-31", text=transcript))
"""
with Client() as client:
    run = client.execute(SCRIPT)
print(run.text.strip())
print(f"Tools returned {run.result_bytes:,} bytes; the model gets {len(run.text.encode())}.")
