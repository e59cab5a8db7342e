"""An export takes many runs to a request, and says of each what `record` does."""

import json


def test_an_export_has_every_kind_of_run_whole_and_masked(client, ref):
    def execute(code, **options):
        return client.execute(code, user=ref, **options)

    sizes = 10, 100_000, 100_000, 100_000, 300_000, 10, 1_500_000, 10
    runs = [execute(f"await echo(text='a', times={size}); await tick()") for size in sizes]
    runs += [
        execute("open('output/a.txt', 'w').write('a'); 1 / 0"),
        execute(f"await note(reference='{ref}'); await pay(reference='{ref}', pin='7 31')"),
        execute(f"await pay(reference='{ref}')", preview=True),
        client.call_tool("bank.echo", {"text": "b"}, user=ref),
    ]
    records = list(client.audit(user=ref))
    assert records == [client.record(run.id) for run in reversed(runs)]
    assert [len(record["calls"]) for record in records] == [1, 1, 2, 0] + [2] * 8
    assert [len(record["calls"][0]["result"]) for record in records[:3:-1]] == list(sizes)
    assert records[2]["approvals"][0]["arguments"]["pin"] == "[masked]"
    assert '"7 31"' not in json.dumps(records)
    assert records[3]["files"] == [{"name": "a.txt", "media_type": "text/plain", "size": 1}]
    for run in runs:
        client.cancel(run.id)


def test_an_export_of_many_runs_misses_and_repeats_none(client, ref):
    ids = [client.call_tool("bank.tick", user=ref).id for _ in range(205)]
    assert [record["id"] for record in client.audit(user=ref)] == ids[::-1]
    assert list(client.audit(user=ref, state="failed")) == []
