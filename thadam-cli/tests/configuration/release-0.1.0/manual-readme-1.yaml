version: 1
pipeline: { name: line-3, data_dir: ./data }
sources:
  - id: fleet
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: line-3-in, topics: ["robots/+/imu"] }
datasets:
  - id: imu
    match: { source: fleet }
    identity: { robot: "{topic.1}" }
    fields: [{ name: temp, type: f64 }]
sinks:
  - id: uplink
    kind: mqtt_publish
    config: { url: "mqtt://localhost:1884", client_id: line-3-out, topic: "thadam/{dataset}/{robot}" }
