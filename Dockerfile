FROM debian:trixie-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates wordnet-base \
    && rm -rf /var/lib/apt/lists/*

# Debian stable has Python 3.13 and SQLite 3.46, so both come from conda-forge.
# SQLite 3.51.3 fixes the WAL-reset bug, which can corrupt a database.
COPY --from=mambaorg/micromamba:2.9.0 /bin/micromamba /usr/local/bin/micromamba
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/coterie \
        --override-channels --channel conda-forge python=3.14 pip "libsqlite>=3.51.3" \
    && rm -rf /tmp/mamba /usr/local/bin/micromamba

# SSL_CERT_FILE selects Debian's trust store instead of conda-forge's.
ENV PATH=/opt/coterie/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
RUN python -c "import sqlite3; assert sqlite3.sqlite_version_info >= (3, 51, 3), f'SQLite {sqlite3.sqlite_version} lacks the WAL-reset fix'"

# Group 0 can write /data, because `--user UID` runs with that group if UID has no passwd entry.
COPY . /src
RUN pip install --no-cache-dir --root-user-action ignore --only-binary :all: \
        --constraint /src/constraints.txt "/src[dask,postgres]" \
    && rm -rf /src \
    && useradd --uid 10001 --user-group --create-home coterie \
    && install -d -o coterie -g root -m 770 /data \
    && install -d -o coterie -g coterie -m 755 /var/cache/coterie

USER 10001
ENV NUMBA_CACHE_DIR=/var/cache/coterie
RUN python -m coterie.cli.precompile && chmod -R a+rX "$NUMBA_CACHE_DIR"

ENV COTERIE_DATA=/data COTERIE_HOST=0.0.0.0 COTERIE_PORT=8000
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=90s CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"COTERIE_PORT\"]}/readyz', timeout=5)"]
ENTRYPOINT ["coterie"]
CMD ["serve"]
