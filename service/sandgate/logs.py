"""One log on stderr, for the service and for the libraries that it uses."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logs(level: str, json: bool) -> None:
    """`json` writes one object a line, for collectors; otherwise lines are for people."""
    threshold = logging.getLevelNamesMapping()[level.upper()]
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso" if json else "%H:%M:%S", utc=json),
        # Plain tracebacks: the richer kinds show local variables, and so payloads.
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.processors.JSONRenderer()
        if json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,  # escapes control characters in values
            exception_formatter=structlog.dev.plain_traceback,
        )
    )
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=render, foreign_pre_chain=[structlog.stdlib.add_logger_name, *common]
        )
    )
    # Below a warning, libraries log URLs, headers, statements and whole messages.
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
