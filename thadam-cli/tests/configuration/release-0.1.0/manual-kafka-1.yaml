sinks:
  - id: to-kafka
    kind: kafka
    config:
      bootstrap: [kafka-1:9093, kafka-2:9093]
      topic: "edge.{dataset}"
      key: "{robot}"
      compression: zstd
      tls: {}
