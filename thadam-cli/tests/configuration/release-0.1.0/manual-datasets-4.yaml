datasets:
  - id: imu
    match: { source: fleet }
    explode: { path: /samples }
    identity: { robot: "{^/serial}" }
    fields:
      - { name: ax, type: f32 }
      - { name: battery, type: u8, from: ^/battery }
