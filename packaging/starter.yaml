# Check this file with `thadam validate`. Relative paths start at its folder.
version: 1
pipeline:
  name: starter
  data_dir: ./data

# Where messages come from. Devices publish to Thadam as to any MQTT broker.
sources:
  - id: fleet
    kind: mqtt_listen
    config:
      # To admit other machines, listen on 0.0.0.0:1883, and make logins with `thadam passwd`.
      listen: 127.0.0.1:1883
      # password_file: ./passwords

# Which messages become which events.
datasets:
  - id: imu
    match: { source: fleet, topic: "robots/+/imu" }
    identity: { robot: "{topic.1}" }

# Where events go.
sinks:
  - id: archive
    kind: file
    config:
      path: ./events.jsonl
  # To send them to a broker too, give its address here.
  # - id: uplink
  #   kind: mqtt_publish
  #   config:
  #     url: mqtt://localhost:1884
  #     client_id: thadam-${hostname}-out
  #     topic: "thadam/{dataset}/{robot}"
  #     datasets: [imu]
