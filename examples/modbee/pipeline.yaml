# A modbee broker's client events, into Kafka and into a table for `thadam clients`.
# docs/modbee.md walks through it.
version: 1
pipeline: { name: client-events, data_dir: ./data }

sources:
  - id: modbee
    kind: modbee_events
    config:
      url: ${env:MODBEE_URL:-mqtt://localhost:1883}
      client_id: thadam-client-events
      # Raise modbee's queue for each client from 64, and then say here what it holds.
      # broker_queue: 100000
      # A broker with a login database shows its events to an admin only.
      # username: admin
      # password_file: ./modbee-password

datasets:
  - id: events
    match: { source: modbee }

sinks:
  - id: kafka
    kind: kafka
    config:
      bootstrap: ${env:KAFKA_BOOTSTRAP:-localhost:9092}
      topic: modbee-events
      key: "{clientid}" # one client's events share a partition, and stay in order
      payload: raw # the broker's own bytes; `json` gives the envelope

  - id: clients
    kind: modbee_clients
    config: { path: ./clients.json }
