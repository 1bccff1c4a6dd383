# Runs on the CPU, and on an NVIDIA GPU with `docker run --gpus all`. See docs/pipelines.md.
FROM python:3.11.14-slim-bookworm

ENV PATH=/opt/ctqfm/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

WORKDIR /source
COPY docker/requirements.txt .
RUN python -m venv /opt/ctqfm \
    && pip install --no-cache-dir --no-deps --requirement requirements.txt

COPY LICENSE NOTICE README.md pyproject.toml setup.cfg ./
COPY ctqfm ctqfm
RUN pip install --no-cache-dir --no-deps --no-build-isolation . \
    && pip check \
    && useradd --create-home --uid 1000 ctqfm

USER 1000
WORKDIR /data
ENTRYPOINT ["ctqfm"]
CMD ["--help"]
