# A vehicle on a metered link that comes and goes. Alarms have a sink of their own, so they wait
# behind no telemetry. Telemetry is packed, and its cap leaves room on the link for the alarms.
version: 1
pipeline: { name: lte-fleet, data_dir: ./data }
sources:
  - id: vehicle
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: lte-in, topics: ["telemetry/+", "alarms/+"] }
datasets:
  - { id: alarms, match: { source: vehicle, topic: "alarms/+" }, identity: { part: "{topic.1}" } }
  - id: telemetry
    match: { source: vehicle, topic: "telemetry/+" }
    identity: { part: "{topic.1}" }
sinks:
  - id: alarms
    kind: mqtt_forward
    config:
      datasets: [alarms]
      url: mqtt://central.example
      client_id: truck-12-alarms
      topic: fleet/truck-12/alarms/{part}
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
      topic: fleet/truck-12/telemetry
      payload: json
      pack: { max_wait: 10s, compression: zstd }
      keep_alive: 2m
    delivery: { order: live_first, max_age: 30d, max_bytes_per_second: 10KB }
