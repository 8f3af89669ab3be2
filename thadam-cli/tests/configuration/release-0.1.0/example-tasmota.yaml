# Tasmota plugs report their energy use, with a local time that has no offset.
version: 1
pipeline: { name: tasmota, data_dir: ./data }
sources:
  - id: home
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: tasmota-in, topics: ["tele/+/SENSOR"] }
datasets:
  - id: energy
    match: { source: home, topic: "tele/+/SENSOR" }
    identity: { device: "{topic.1}" }
    time: { field: /Time, unit: rfc3339, timezone: Europe/Berlin }
    fields:
      # A device with several channels sends an array: read one with /ENERGY/Power/0.
      - { name: watts, type: f32, from: /ENERGY/Power, required: true }
      - { name: volts, type: f32, from: /ENERGY/Voltage, max: 253 }
      - { name: total_kwh, type: f64, from: /ENERGY/Total }
sinks:
  - id: log
    kind: file
    config: { path: energy.jsonl }
