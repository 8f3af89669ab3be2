version: 1
pipeline: { name: client-events, data_dir: ./data }
sources:
  - id: modbee
    kind: modbee_events
    config: { url: "mqtt://localhost:1883", client_id: thadam-client-events }
datasets:
  - id: events
    match: { source: modbee }
sinks:
  - id: kafka
    kind: kafka
    config: { bootstrap: "localhost:9092", topic: modbee-events, key: "{clientid}", payload: raw }
  - id: clients
    kind: modbee_clients
    config: { path: ./clients.json }
