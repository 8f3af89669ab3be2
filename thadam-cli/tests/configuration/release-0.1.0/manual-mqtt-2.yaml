sources:
  - id: fleet
    kind: mqtt
    config:
      url: mqtt://localhost:1883
      client_id: line-3-in
      topics:
        - robots/+/imu
        - { filter: "plant/#", qos: 0 }
