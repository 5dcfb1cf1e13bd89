# docker build -f docker/Dockerfile -t bmsbridge .
ARG BASE=docker.io/library/debian:13-slim

# Empty unless replaced by --build-context wheels=FOLDER, which keeps pip offline.
FROM scratch AS wheels
COPY pyproject.toml /

FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates python3-venv r-base-core r-cran-bms r-cran-boot r-cran-mass \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --no-create-home --home-dir /tmp analyst \
    && install -d -o analyst /data

# In ABI mode rpy2 needs no compiler. HOME and the caches must be writable for any --user.
ENV PATH=/opt/bmsbridge/bin:$PATH \
    LANG=C.UTF-8 \
    RPY2_CFFI_MODE=ABI \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/var/cache/bmsbridge/numba \
    MPLCONFIGDIR=/var/cache/bmsbridge/matplotlib

COPY . /usr/src/bmsbridge
# pip gets a PATH without R, or else rpy2's build would look for R's development tools.
RUN --mount=type=bind,from=wheels,target=/wheels \
    if ls /wheels/*.whl >/dev/null 2>&1; then export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels; fi \
    && python3 -m venv /opt/bmsbridge \
    && PATH=/opt/bmsbridge/bin pip install --no-cache-dir /usr/src/bmsbridge

# numba checks its cache against each source file's exact time, and image layers drop fractions
# of a second.
RUN package=$(echo /opt/bmsbridge/lib/python3*/site-packages/bmsbridge) \
    && find "$package" -name '*.py' -exec touch -d "@$(date +%s)" {} + \
    && python -m compileall -q "$package" \
    && python /usr/src/bmsbridge/docker/warm_up.py \
    && chmod -R a+rwX /var/cache/bmsbridge

USER analyst
WORKDIR /data
ENTRYPOINT ["bmsbridge"]
CMD ["--help"]
