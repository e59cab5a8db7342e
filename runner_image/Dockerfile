# The image that scripts run in. `sandgate image build` builds it, and so does
#   docker build -f runner_image/Dockerfile -t sandgate-runner:VERSION bridge
# Layers go from the slowest to the one that changes most often.
ARG BASE_IMAGE=python:3.14-slim
FROM ${BASE_IMAGE}

RUN python -c 'import sys; sys.version_info >= (3, 14) \
    or sys.exit("The base image has Python %d.%d; Sandgate needs 3.14 or later." % sys.version_info[:2])'

# Slim images come without bytecode, and a sandbox cannot write any.
RUN python -m pip install --no-cache-dir \
        "matplotlib>=3.10" "numpy>=2" "pandas>=2.2" "pyseccomp>=0.1.2" tzdata \
    && python -m compileall -q -x "/(site-packages|tests?)/" \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# Further packages for scripts: one requirement on each line.
ARG PACKAGES=""
RUN [ -z "$PACKAGES" ] \
    || printf '%s\n' "$PACKAGES" | python -m pip install --no-cache-dir -r /dev/stdin

RUN MPLCONFIGDIR=/opt/sandgate/matplotlib python -c "import matplotlib.font_manager" \
    && chmod -R a+rX /opt/sandgate

ENV LANG=C.UTF-8 LD_BIND_NOW=1 MALLOC_ARENA_MAX=1 PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0 \
    PYTHONUTF8=1 PYTHONPATH=/opt/sandgate/python

COPY sandgate_bridge /opt/sandgate/python/sandgate_bridge
RUN python -m compileall -q /opt/sandgate/python && chmod -R a+rX /opt/sandgate/python
USER 65534:65534
