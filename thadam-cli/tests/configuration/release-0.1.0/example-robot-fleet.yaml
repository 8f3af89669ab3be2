# Robots publish bursts of IMU samples. Each sample becomes an event, sent on to a central broker.
version: 1
pipeline: { name: robot-fleet, data_dir: ./data }
sources:
  - id: fleet
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: fleet-in, topics: ["robots/+/imu"] }
datasets:
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }
    explode: { path: /samples }
    time: { field: /ts_us, unit: us }
    event_id: { key: [robot, ts_us] } # a burst that is sent twice keeps its ids
    fields:
      - { name: ts_us, type: u64, required: true }
      - { name: accel, type: list<f32> }
      - { name: temp, type: f32, min: -20, max: 85 }
      - { name: battery, type: u8, from: ^/battery }
sinks:
  - id: central
    kind: mqtt_publish
    config: { url: "mqtts://broker.example", client_id: fleet-out, topic: "site/{dataset}/{robot}" }
