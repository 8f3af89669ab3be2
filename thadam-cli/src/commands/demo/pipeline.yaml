version: 1
pipeline: { name: demo, data_dir: data }
admin: { listen: "PAGE" }
sources:
  - id: fleet
    kind: mqtt_listen
    config: { listen: "ADDRESS" }
datasets:
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }
    time: { field: /ts_us, unit: us }
    fields:
      - { name: seq, type: u64 }
      - { name: tilt, type: f32 }
      - { name: temp, type: f32 }
sinks:
  - id: uplink
    kind: mqtt_publish
    config: { url: "UPLINK_URL", client_id: demo-out, topic: "thadam/{dataset}/{robot}" }
