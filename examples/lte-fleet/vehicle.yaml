# A vehicle on a metered link that comes and goes. Its devices publish to this box, at QoS 1.
# Alarms have a sink of their own, so they wait behind no telemetry. Telemetry is packed, and its
# cap leaves room on the link for the alarms. central.yaml is the other end.
version: 1
pipeline: { name: truck-12, data_dir: ./data }
sources:
  # To be reached from other machines, listen on 0.0.0.0 and add a `password_file`.
  - id: devices
    kind: mqtt_listen
    config: { listen: "127.0.0.1:1883" }
datasets:
  # A device sends a message again if the box died before it answered. With a key, both copies have
  # one id, and so one row. `t` is the device's time, in milliseconds.
  - id: alarms
    match: { source: devices, topic: "alarms/+" }
    identity: { vehicle: truck-12, part: "{topic.1}" }
    time: { field: /t, unit: ms }
    event_id: { key: [vehicle, part, t] }
  - id: telemetry
    match: { source: devices, topic: "telemetry/+" }
    identity: { vehicle: truck-12, part: "{topic.1}" }
    time: { field: /t, unit: ms }
    event_id: { key: [vehicle, part, t] }
sinks:
  - id: alarms
    kind: mqtt_forward
    config:
      datasets: [alarms]
      url: mqtt://central.example
      client_id: truck-12-alarms
      topic: fleet/{vehicle}/alarms/{part}
      payload: json
      status_topic: fleet/truck-12/state
      keep_alive: 2m
  - id: telemetry
    kind: mqtt_forward
    config:
      datasets: [telemetry]
      url: mqtt://central.example
      client_id: truck-12-telemetry
      # One topic for all parts makes fewer, fuller packs. Each event names its part.
      topic: fleet/{vehicle}/telemetry
      payload: json
      pack: { max_wait: 10s, compression: zstd }
      keep_alive: 2m
    delivery: { order: live_first, max_age: 30d, max_bytes_per_second: 10KB }
