datasets:
  - id: imu
    match: { source: fleet }
    identity: { robot: "{topic.1}" }
    fields: [{ name: temp, type: f32, from: "" }]
