sinks:
  - id: uplink
    kind: mqtt_publish
    config:
      url: mqtts://${env:UPLINK_HOST}
      client_id: ${hostname}-out
      topic: "thadam/{dataset}/{robot}"
      max_in_flight: ${env:WINDOW:-100}
      username: ${file:/etc/thadam/uplink-user}
      password_file: /etc/thadam/uplink-password
