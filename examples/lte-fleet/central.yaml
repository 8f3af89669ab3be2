# The other end of vehicle.yaml: it unpacks what the whole fleet sends, into the tables `alarms`
# and `telemetry`. An event keeps its id, so one that a cut link makes a vehicle repeat is one row.
version: 1
pipeline: { name: central, data_dir: ./central-data }
sources:
  # While this is stopped, the broker holds what arrives. Give it a long queue and persistence:
  # see "Broker settings" in docs/mqtt.md.
  - id: fleet
    kind: mqtt
    config:
      url: mqtt://central.example
      client_id: central-in
      topics: [fleet/+/alarms/+, fleet/+/telemetry]
datasets:
  - id: alarms
    match: { source: fleet, topic: "fleet/+/alarms/+" }
    decode: envelope
    identity: { vehicle: "{/vehicle}", part: "{/part}" }
  - id: telemetry
    match: { source: fleet, topic: "fleet/+/telemetry" }
    decode: envelope
    decompress: zstd
    identity: { vehicle: "{/vehicle}", part: "{/part}" }
sinks:
  # Each reading is in the `jsonb` column `record`. For typed columns, give its dataset `fields`.
  - id: database
    kind: postgres
    config:
      url: postgres://thadam@db.example/fleet
      # password_file: ./postgres-password
