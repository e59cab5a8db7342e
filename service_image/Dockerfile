# The service. Build it from the repository's root:
#
#   docker build --file service_image/Dockerfile --tag sandgate:0.1.0 .
ARG BASE_IMAGE=python:3.14-slim

FROM $BASE_IMAGE AS wheel
RUN pip install --no-cache-dir hatchling
WORKDIR /source
COPY pyproject.toml README.md ./
COPY runner_image runner_image
COPY bridge bridge
COPY service service
RUN python -m hatchling build --target wheel

FROM $BASE_IMAGE
ARG EXTRAS="kubernetes postgres tracing"
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
RUN echo 'sandgate:x:10001:10001::/var/lib/sandgate:/bin/false' >> /etc/passwd \
 && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/sandgate
# Slim images come without bytecode, and a read-only container would compile at every start.
RUN python -m compileall -q -x "/(site-packages|tests?)/" \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# Dependencies change seldom, so they get a layer of their own.
COPY pyproject.toml constraints.txt service_image/requirements.py /opt/sandgate/
RUN cd /opt/sandgate \
 && python requirements.py $EXTRAS > requirements.txt \
 && pip install --requirement requirements.txt --constraint constraints.txt

COPY --from=wheel /source/dist /opt/sandgate/dist
RUN pip install --no-index --no-deps /opt/sandgate/dist/*.whl

USER 10001:10001
WORKDIR /var/lib/sandgate
EXPOSE 7420 7421
ENTRYPOINT ["sandgate"]
CMD ["serve", "--config", "/etc/sandgate/sandgate.yaml"]
