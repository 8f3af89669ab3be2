# A packaging line keeps every reading on the box, and sends only changes, averages and silences.
version: 1
pipeline: { name: packaging-line, data_dir: ./data }
sources:
  - id: line
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: line-in, topics: ["line/+/state"] }
datasets:
  - id: readings
    match: { source: line, topic: "line/+/state" }
    identity: { machine: "{topic.1}" }
    time: { field: /t, unit: s }
    fields: [{ name: temp, type: f64 }, { name: mode, type: str }]
  - { id: changes, from: readings, on_change: { fields: { temp: 0.5, mode: 0 }, heartbeat: 5m } }
  - { id: minutes, from: readings, aggregate: { every: 1m, fields: { temp: [mean, max] } } }
  - { id: quiet, from: readings, silence: { after: 5m } }
sinks:
  - id: archive
    kind: file
    config: { path: readings.jsonl, datasets: [readings] }
  - id: cloud
    kind: mqtt_forward
    config:
      datasets: [changes, minutes, quiet]
      url: "mqtt://cloud.example:1883"
      client_id: line-out
      payload: json
      topic: "plant/{machine}/{dataset}"
