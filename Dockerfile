FROM rust:1.94-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/thadam --no-create-home thadam \
    && install -d -m 0700 -o thadam -g thadam /var/lib/thadam
COPY --from=build /src/target/release/thadam /usr/local/bin/thadam

USER 10001:10001
# Mount the config's folder at /etc/thadam, and give it `data_dir: /var/lib/thadam`.
VOLUME /var/lib/thadam
# For `mqtt_listen`, plain and with TLS. It must listen on 0.0.0.0 to be reached from outside.
EXPOSE 1883 8883
ENTRYPOINT ["thadam"]
CMD ["run", "/etc/thadam/thadam.yaml"]
