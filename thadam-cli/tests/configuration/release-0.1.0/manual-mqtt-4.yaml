sinks:
  - id: mqtt-out
    kind: mqtt_publish
    config:
      datasets: [imu]
      url: mqtt://broker.example
      client_id: line-3-out
      topic: thadam/{dataset}/{robot}
