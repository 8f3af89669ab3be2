# Pumps publish to this box, and each reading becomes one row of the table `readings`.
# The table `minutes` gets their averages. docs/postgres.md has the steps.
version: 1
pipeline: { name: pumps, data_dir: ./data }
sources:
  - id: devices
    kind: mqtt_listen
    config: { listen: "127.0.0.1:1883" }
datasets:
  - id: readings
    match: { source: devices, topic: "pumps/+/reading" }
    identity: { pump: "{topic.1}" }
    time: { field: /t, unit: ms }
    # A reading that a pump sends twice has one id, and so one row.
    event_id: { key: [pump, t] }
    fields:
      - { name: t, type: i64 }
      - { name: bar, type: f64, min: 0, max: 16 }
      - { name: running, type: bool }
  - { id: minutes, from: readings, aggregate: { every: 1m, fields: { bar: [mean, max] } } }
sinks:
  - id: database
    kind: postgres
    config:
      url: "postgres://thadam@localhost:5432/plant"
      # password_file: ./postgres-password
