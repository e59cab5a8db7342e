"""Builds the chart's Grafana dashboards with Grafana's SDK: `python helm/dashboards.py`."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueColorMode

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")


def series(metric: str, *matchers: str) -> str:
    return metric + "{" + ", ".join(('job="$job"', *matchers)) + "}"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(rate({series(metric, *matchers)}[$__rate_interval]))"


def total(metric: str) -> str:
    return f"sum(increase({series(metric)}[$__range]))"


def quantile(fraction: float, histogram: str, by: str = "le") -> str:
    return f"histogram_quantile({fraction}, {rate(f'{histogram}_bucket', by=by)})"


def spread(histogram: str) -> dict[str, str]:
    return {"median": quantile(0.5, histogram), "p99": quantile(0.99, histogram)}


def figure(title: str, unit: str, query: str) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .unit(unit)
        .span(6)
        .height(4)
        .color_mode(BigValueColorMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
    )


def graph(title: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    """`queries` maps each legend to its PromQL."""
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).span(8).height(8)
    for name, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).legend_format(legend))
    return panel.fill_opacity(10).legend(common.VizLegendOptions().show_legend(True))


def board(uid: str, title: str, *panels: stat.Panel | timeseries.Panel) -> model.Dashboard:
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["sandgate"])
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(
            dashboard.QueryVariable("job")
            .label("Installation")
            .datasource(SOURCE)
            .query("label_values(sandgate_build_info, job)")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        )
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built.build()


def health() -> model.Dashboard:
    return board(
        "sandgate-health",
        "Sandgate: service health",
        figure("Replicas up", "none", f"sum({series('up')})"),
        figure("Runs in this period", "short", f"round({total('sandgate_runs_total')})"),
        figure("Runs waiting for a sandbox", "none", f"sum({series('sandgate_queued_runs')})"),
        figure("Journal lag", "s", f"max({series('sandgate_journal_lag_seconds')})"),
        graph("Runs ended", "ops", {"{{state}}": rate("sandgate_runs_total", by="state")}),
        graph("Run time", "s", spread("sandgate_run_seconds")),
        graph("Wait for a sandbox", "s", spread("sandgate_run_queue_seconds")),
        graph(
            "Live runs", "none", {"{{state}}": f"sum by (state) ({series('sandgate_live_runs')})"}
        ),
        graph(
            "Sandboxes",
            "none",
            {
                "{{state}}": f"sum by (state) ({series('sandgate_sandboxes')})",
                "most": f"sum({series('sandgate_sandboxes_max')})",
            },
        ),
        graph("Sandbox start time", "s", spread("sandgate_sandbox_start_seconds")),
        graph(
            "Sandbox starts",
            "ops",
            {"{{outcome}}": rate("sandgate_sandbox_start_seconds_count", by="outcome")},
        ),
        graph("Requests", "reqps", {"{{status}}": rate("sandgate_requests_total", by="status")}),
        graph("Journal commit time", "s", spread("sandgate_journal_commit_seconds")),
        graph(
            "Journal commits",
            "ops",
            {
                "all": rate("sandgate_journal_commit_seconds_count"),
                "failed": rate("sandgate_journal_failures_total"),
            },
        ),
        graph(
            "CPU, of one core",
            "percentunit",
            {"{{instance}}": rate("process_cpu_seconds_total", by="instance")},
        ),
        graph("Memory", "bytes", {"{{instance}}": series("process_resident_memory_bytes")}),
    )


def tools() -> model.Dashboard:
    calls = "sandgate_calls_total"
    # Every replica reports the whole journal's approvals, so they are not added up.
    pending = f"max({series('sandgate_approvals_pending')})"
    oldest = f"max({series('sandgate_approval_oldest_pending_seconds')})"
    unsuccessful = rate(calls, 'outcome!="succeeded"', by="server, tool, outcome")
    return board(
        "sandgate-tools",
        "Sandgate: tools and approvals",
        figure("Calls in this period", "short", f"round({total(calls)})"),
        figure("Kept out of the context", "bytes", total("sandgate_context_kept_out_bytes_total")),
        figure("Pending approvals", "none", pending),
        figure("Oldest pending approval", "s", oldest),
        graph("Calls by outcome", "ops", {"{{outcome}}": rate(calls, by="outcome")}),
        graph(
            "Busiest tools",
            "ops",
            {"{{server}}.{{tool}}": f"topk(10, {rate(calls, by='server, tool')})"},
        ),
        graph(
            "Calls that did not succeed",
            "ops",
            {"{{server}}.{{tool}} {{outcome}}": f"topk(10, {unsuccessful})"},
        ),
        graph(
            "Servers up",
            "bool",
            {"{{server}}": f"min by (server) ({series('sandgate_server_up')})"},
        ),
        graph(
            "Call time, p99",
            "s",
            {"{{server}}": quantile(0.99, "sandgate_call_seconds", by="server, le")},
        ),
        graph(
            "Tool results and what the model read",
            "Bps",
            {
                "results": rate("sandgate_tool_result_bytes_total"),
                "output": rate("sandgate_output_bytes_total"),
            },
        ),
        graph("Pending approvals", "none", {"pending": pending}),
        graph(
            "Decisions",
            "ops",
            {"{{decision}}": rate("sandgate_approval_wait_seconds_count", by="decision")},
        ),
        graph("Wait for a decision", "s", spread("sandgate_approval_wait_seconds")),
    )


def files() -> dict[str, str]:
    encoder = JSONEncoder(indent=2)
    return {f"{each.uid}.json": encoder.encode(each) + "\n" for each in (health(), tools())}


if __name__ == "__main__":
    for name, text in files().items():
        Path(__file__).with_name("sandgate").joinpath("dashboards", name).write_text(text)
