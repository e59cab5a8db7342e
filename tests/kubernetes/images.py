"""The images that deployment tests run.

`python -m tests.kubernetes.images` builds them ahead. The cluster's network reaches no package
index, so a build from there succeeds only with the dependencies' layers already in the cache.
"""

import os
from functools import cache

from tests.kubernetes.programs import ROOT, run
from tests.sandbox.engines import runner_image

SERVICE_IMAGE = "sandgate-test/service:latest"


@cache
def service_image():
    options = "--network=host", f"--build-arg=BASE_IMAGE={os.environ['BASE_IMAGE']}"
    dockerfile = ROOT / "service_image/Dockerfile"
    run("docker", "build", *options, f"--file={dockerfile}", f"--tag={SERVICE_IMAGE}", ROOT)
    return SERVICE_IMAGE


if __name__ == "__main__":
    print(service_image(), runner_image())
