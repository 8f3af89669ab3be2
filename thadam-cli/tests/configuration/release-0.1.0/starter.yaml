# Check this file with `thadam validate`. Relative paths start at its folder.
version: 1
pipeline:
  name: starter
  data_dir: ./data

# Where messages come from.
sources:
  - id: fleet
    kind: mqtt
    config:
      url: mqtt://localhost:1883
      client_id: thadam-${hostname}-in
      topics: ["robots/+/imu"]

# Which messages become which events.
datasets:
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }

# Where events go. Point `url` at the broker that should receive them.
sinks:
  - id: uplink
    kind: mqtt_publish
    config:
      url: mqtt://localhost:1883
      client_id: thadam-${hostname}-out
      topic: "thadam/{dataset}/{robot}"
