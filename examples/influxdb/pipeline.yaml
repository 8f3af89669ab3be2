# Cold rooms report to a broker. Each reading, and each minute's figures, become points in InfluxDB.
# Create the database first: influx -execute 'CREATE DATABASE plant'
version: 1
pipeline: { name: cold-rooms, data_dir: ./data }
sources:
  - id: rooms
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: cold-rooms, topics: ["cold/+/climate"] }
datasets:
  - id: climate
    match: { source: rooms, topic: "cold/+/climate" }
    identity: { room: "{topic.1}" }
    time: { field: /t, unit: s }
    fields:
      - { name: temp, type: f64, min: -60, max: 60 }
      - { name: humidity, type: u8 }
      - { name: door_open, type: bool }
  - { id: minutes, from: climate, aggregate: { every: 1m, fields: { temp: [mean, max] } } }
sinks:
  - id: dashboard
    kind: influxdb
    # For InfluxDB 2 or 3, give `org`, `bucket` and `token_file` in place of `database`.
    config: { url: "http://localhost:8086", database: plant }
