FROM python:3.13-slim-bookworm AS build
WORKDIR /src
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/build.txt requirements/run.txt ./
RUN pip install --no-deps -r build.txt \
    && python -m venv /opt/askance \
    && /opt/askance/bin/pip install --no-deps -r run.txt
COPY pyproject.toml README.md ./
COPY app app
RUN pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && /opt/askance/bin/pip install --no-deps dist/*.whl

FROM python:3.13-slim-bookworm
# LightGBM's wheel leaves OpenMP to the system. Training from labels needs it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*
RUN groupadd --gid 10001 askance \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/askance askance \
    && install -d -o askance -g askance /var/lib/askance /var/cache/askance
COPY --from=build /opt/askance /opt/askance
# The outbox, a generated secret, and an embedded store with its journal all land in
# /var/lib/askance: mount a volume there, with Redis and PostgreSQL too.
ENV PATH=/opt/askance/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    XDG_CACHE_HOME=/var/cache \
    XDG_CONFIG_HOME=/var/lib/askance/config \
    ASKANCE_HOST=0.0.0.0
USER 10001:10001
WORKDIR /var/lib/askance
# The cache is keyed by processor model, so another kind compiles afresh and never runs this code.
COPY deploy/docker/compile_kernels.py /opt/askance/
RUN python /opt/askance/compile_kernels.py
EXPOSE 8000 8001
ENTRYPOINT ["askance"]
CMD ["serve", "/models/model.askance"]
