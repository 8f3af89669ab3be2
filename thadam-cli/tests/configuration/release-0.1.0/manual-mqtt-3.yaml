sources:
  - id: fleet
    kind: mqtt
    config:
      url: mqtt://broker.example
      client_id: ingest-${hostname}
      topics: ["$share/ingest/robots/+/imu"]
