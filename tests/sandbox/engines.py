"""The runner image, for every test that needs one."""

import fcntl
import functools
import hashlib
import os
import tempfile
from pathlib import Path

from sandgate.sandbox.docker.engine import Engine
from sandgate.sandbox.image import build_image, context_files


@functools.cache
def runner_image() -> str:
    """The tag of an image of the present bridge. It is built once, whoever else asks meanwhile."""
    base_image = os.environ["BASE_IMAGE"]
    digest = hashlib.sha256(repr((base_image, context_files())).encode()).hexdigest()
    tag = f"sandgate-test/runner:{digest[:12]}"
    with Path(tempfile.gettempdir(), "sandgate-runner-image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with Engine().api as api:
            if not api.images(tag):
                log = []
                try:
                    build_image(tag, base_image, network="host", on_line=log.append)
                except Exception as error:
                    error.add_note("\n".join(log[-30:]))
                    raise
    return tag
