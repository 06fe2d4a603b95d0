# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/nearvote \
 && /opt/nearvote/bin/pip install --no-cache-dir -c constraints.txt ".[cluster,embed]"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home nearvote \
 && install -d -o nearvote -g nearvote /models /var/cache/nearvote
COPY --from=build /opt/nearvote /opt/nearvote
# Health has a port of its own so that the same check works with and without TLS.
ENV PATH=/opt/nearvote/bin:$PATH \
    HF_HOME=/tmp/huggingface \
    NUMBA_CACHE_DIR=/var/cache/nearvote \
    NEARVOTE_HOST=0.0.0.0 \
    NEARVOTE_HEALTH_PORT=50052
USER 10001:10001
WORKDIR /models
# Compiles the kernels, which spares each start the wait on a CPU of the same model.
RUN python -c "import nearvote.serving.worker"

EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["nearvote", "health", "127.0.0.1:50052"]
ENTRYPOINT ["nearvote"]
CMD ["--help"]
