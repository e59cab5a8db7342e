"""Builds the runner image."""

import io
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

import sandgate_bridge
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox.docker.engine import Engine


def context_files() -> dict[str, bytes]:
    """What goes into the image, by its path in the build context."""
    bridge = Path(sandgate_bridge.__file__).parent
    files = {
        path.relative_to(bridge.parent).as_posix(): path.read_bytes()
        for path in sorted(bridge.rglob("*.py"))
    }
    return {"Dockerfile": Path(__file__).with_name("Dockerfile").read_bytes(), **files}


def build_image(
    tag: str,
    base_image: str | None = None,
    packages: Sequence[str] = (),
    network: str | None = None,
    on_line: Callable[[str], object] = lambda line: None,
) -> None:
    """Blocks until the image is built, and passes on the build's log. Raises `SetupError`."""
    arguments = {"PACKAGES": "\n".join(packages)}
    if base_image:
        arguments["BASE_IMAGE"] = base_image
    try:
        engine = Engine()
        with engine.translating_errors(), engine.api:
            events = engine.api.build(
                fileobj=_archive(context_files()),
                custom_context=True,
                tag=tag,
                buildargs=arguments,
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
            )
            for event in events:
                if "error" in event:
                    raise SetupError(f"The runner image could not be built: {event['error']}")
                for line in event.get("stream", "").splitlines():
                    if line.strip():
                        on_line(line)
    except Unavailable as error:
        raise SetupError(str(error)) from None


def _archive(files: dict[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    buffer.seek(0)
    return buffer
