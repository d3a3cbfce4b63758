# docker build -t datax-arrow .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/bin/datax-arrow /usr/local/bin/
USER 65534:65534
WORKDIR /tmp
# The journals need a home that this user may write to.
ENV HOME=/tmp
ENTRYPOINT ["datax-arrow"]
