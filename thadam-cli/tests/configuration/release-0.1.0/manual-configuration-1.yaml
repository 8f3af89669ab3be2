version: 1
pipeline: { name: line-3, data_dir: ./data }

sources:                      # where messages come from
  - id: fleet
    kind: mqtt
    config:
      url: mqtt://localhost:1883
      client_id: line-3-in
      topics: ["robots/+/imu"]

datasets:                     # which messages become which events
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }
    time: { field: /ts_us, unit: us }

sinks:                        # where events go
  - id: uplink
    kind: mqtt_publish
    config:
      url: mqtts://broker.example
      client_id: line-3-out
      topic: "thadam/{dataset}/{robot}"

wal: { max_disk: 4GiB }       # `wal`, `quarantine` and `admin` are optional
