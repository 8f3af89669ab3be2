# Reads a plant's Sparkplug B nodes, and sends each metric as JSON on a topic of its own.
version: 1
pipeline: { name: sparkplug, data_dir: ./data }
sources:
  - id: plant
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: plant-in, topics: ["spBv1.0/#"], rebirth: true }
datasets:
  - id: metrics
    match: { source: plant }
    decode: sparkplug
    where: "device != null"
sinks:
  - id: cloud
    kind: mqtt_forward
    config:
      url: "mqtt://cloud.example:1883"
      client_id: plant-out
      payload: json
      topic: "plant/{group}/{node}/{device}/{metric}"
