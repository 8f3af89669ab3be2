name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  debian:
    name: .ci/run on Debian 12
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # The full-disk tests mount a small filesystem, and two Kafka tests make namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - uses: taiki-e/install-action@nextest
      - run: .ci/run

  brokers:
    name: The suite on the public images
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - uses: taiki-e/install-action@nextest
      - name: Mosquitto and EMQX
        run: cargo nextest run -p thadam-mqtt --run-ignored only -E 'binary(docker_publish)' --no-fail-fast
      - name: Apache Kafka
        if: ${{ !cancelled() }}
        run: cargo nextest run -p thadam-kafka --run-ignored only -E 'test(apache_kafka)'
      - name: No container is left
        if: ${{ !cancelled() }}
        run: test -z "$(docker ps -aq --filter label=thadam-mqtt-test)"
