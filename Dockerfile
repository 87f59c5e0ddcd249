# PostgreSQL with angarium preloaded. This file has not been built or run.
ARG POSTGRES=17

FROM postgres:${POSTGRES}-bookworm AS build
COPY --from=rust:1.95-slim-bookworm /usr/local/cargo /usr/local/cargo
COPY --from=rust:1.95-slim-bookworm /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
RUN apt-get update && apt-get install --yes --no-install-recommends make ca-certificates "postgresql-server-dev-$PG_MAJOR"
COPY . /src
RUN make --directory /src package

FROM postgres:${POSTGRES}-bookworm
RUN --mount=from=build,source=/src/target/packages,target=/packages \
    apt-get update && apt-get install --yes --no-install-recommends /packages/*.deb && rm -r /var/lib/apt/lists/* \
    && echo "shared_preload_libraries = 'angarium'" >>/usr/share/postgresql/postgresql.conf.sample
