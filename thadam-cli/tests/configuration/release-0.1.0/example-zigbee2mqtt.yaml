# Every kind of Zigbee device reports other members, so they all pass through as they are.
version: 1
pipeline: { name: zigbee, data_dir: ./data }
sources:
  - id: zigbee
    kind: mqtt
    # One level leaves out bridge/..., and each device's /set and /availability.
    config: { url: "mqtt://localhost:1883", client_id: zigbee-in, topics: ["zigbee2mqtt/+"] }
datasets:
  - id: state
    match: { source: zigbee, topic: "zigbee2mqtt/+" }
    identity: { name: "{topic.1}" }
    time: { field: /last_seen, unit: rfc3339 } # with Zigbee2MQTT's `last_seen: ISO_8601`
sinks:
  - id: log
    kind: file
    config: { path: zigbee.jsonl }
