# ThingsBoard takes a device's token as the username, with no password, and telemetry as
# [{"ts": ..., "values": {...}}]. Set the size and the cap from the limits of your tenant profile.
version: 1
pipeline: { name: thingsboard, data_dir: ./data }
sources:
  - id: plant
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: thingsboard-in, topics: ["meters/+/reading"] }
datasets:
  - id: readings
    match: { source: plant }
    fields:
      - { name: ts, type: i64, required: true }
      - { name: values, type: record, from: "", fields: [{ name: kw, type: f64 }] }
sinks:
  - id: thingsboard
    kind: mqtt_forward
    config:
      url: mqtts://thingsboard.example:8883
      tls: { ca: ca.pem }
      client_id: line-3
      username: ${file:token}
      topic: v1/devices/me/telemetry
      payload: record
      pack: { format: array, max_bytes: 60KB }
    delivery: { max_messages_per_second: 4 }
