datasets:
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }
    time: { field: /ts_ms, unit: ms }
    fields:
      - { name: temp, type: f32, from: /board/temp, max: 85 }
      - { name: mode, type: str, default: auto }
