# Each alarm goes to a web service at once. Every reading goes to a central Thadam, in packs.
version: 1
pipeline: { name: north-line, data_dir: ./data }
sources:
  - id: line
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: north-line, topics: ["line/+/state"] }
datasets:
  - id: readings
    match: { source: line, topic: "line/+/state" }
    identity: { machine: "{topic.1}" }
  - id: alarms
    match: { source: line, topic: "line/+/state" }
    identity: { machine: "{topic.1}" }
    fields: [{ name: temp, type: f64 }]
    where: "temp > 200"
sinks:
  - id: maintenance
    kind: http
    config:
      datasets: [alarms]
      url: "https://maintenance.example/api/machines/{machine}/alarms"
      payload: record
      headers: { X-Api-Key: "${env:MAINTENANCE_KEY:-change-me}" }
  - id: central
    kind: http
    config:
      datasets: [readings]
      url: "https://central.example:8443/north/{dataset}"
      pack: { compression: zstd }
      # token_file: central.token
