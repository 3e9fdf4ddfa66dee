FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY rating_engine rating_engine
COPY exporter exporter
# Without extras, only the runtime's dependencies are installed. The lock pins their versions.
RUN python -m venv --without-pip /opt/rating \
    && pip --python /opt/rating/bin/python install --no-cache-dir --constraint requirements.lock .

FROM python:3.13-slim
COPY --from=build /opt/rating /opt/rating
# Compiles what each start otherwise would: the standard library, which this base has no bytecode for, and the kernel.
RUN python -m compileall -q -x '/(test|idlelib|site-packages)/' /usr/local/lib/python3.13 \
    && /opt/rating/bin/python -m rating_engine.server.precompiled /opt/rating/kernel
# /tmp is the only place written to, so the root file system can be read-only.
ENV PATH=/opt/rating/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    NUMBA_CACHE_DIR=/tmp/numba \
    RATING_PRECOMPILED=/opt/rating/kernel \
    RATING_PLANS=/plans \
    RATING_HOST=0.0.0.0 \
    RATING_PORT=50051 \
    RATING_HTTP_PORT=8080 \
    RATING_PROBE_PORT=8081
USER 10001:10001
EXPOSE 50051 8080 8081
# On a processor that the compiled kernel does not fit, the first start compiles another.
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["rating-engine", "health"]
ENTRYPOINT ["rating-engine"]
CMD ["serve"]
