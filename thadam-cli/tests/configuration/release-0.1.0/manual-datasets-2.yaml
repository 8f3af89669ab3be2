datasets:
  - id: imu
    match: { source: fleet }
    identity: { robot: "{topic.1}", sensor: "{/bus}-{/address}" }
