"""OpenTelemetry spans, which cost nothing until an endpoint is configured."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import propagate, trace

from sandgate.errors import SetupError

_NOTHING = nullcontext()
_tracer: trace.Tracer | None = None


@contextmanager
def exporting_to(endpoint: str) -> Iterator[None]:
    """Installs the global provider, through which the MCP SDK carries a trace on to servers."""
    global _tracer
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise SetupError("`tracing.endpoint` needs the package's `tracing` extra") from error
    provider = TracerProvider(resource=Resource.create({"service.name": "sandgate"}))
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
    trace.set_tracer_provider(provider)
    _tracer = provider.get_tracer("sandgate")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


def is_on() -> bool:
    return _tracer is not None


def span(
    name: str, headers: Mapping[str, object] | None = None, **attributes: str
) -> AbstractContextManager[object]:
    """A child of the current span, or of the one that a request's `headers` name."""
    if _tracer is None:
        return _NOTHING
    return _tracer.start_as_current_span(
        name,
        context=propagate.extract(headers) if headers else None,
        kind=trace.SpanKind.SERVER if headers else trace.SpanKind.INTERNAL,
        attributes={f"sandgate.{key}": value for key, value in attributes.items()},
        record_exception=False,  # a message may quote a payload
        set_status_on_exception=False,
    )
