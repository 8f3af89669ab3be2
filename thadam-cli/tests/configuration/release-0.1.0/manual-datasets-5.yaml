datasets:
  - id: imu
    match: { source: fleet }
    identity: { robot: "{topic.1}" }
    event_id: { key: [robot, seq] }
