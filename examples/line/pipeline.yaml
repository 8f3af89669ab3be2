# A production line: a Kepware gateway, a Modbus meter and a test bench that saves CSV files.
# Everything goes to the plant's broker and to PostgreSQL. The cloud gets only changes and averages.
version: 1
pipeline: { name: line-2, data_dir: ./data }

sources:
  # Point the MQTT agent of Kepware's IoT Gateway here, at QoS 1. To be reached from another
  # machine, listen on 0.0.0.0 and add a `password_file`, which `thadam passwd` writes.
  - id: gateway
    kind: mqtt_listen
    config: { listen: "127.0.0.1:1883" }
  - id: meter
    kind: modbus
    config:
      url: tcp://192.0.2.5:502
      every: 1s
      units:
        - unit: 1
          topic: meters/main
          points: [{ name: kw, reference: 40001, type: f32 }]
  - id: bench
    kind: file
    config: { path: "results-*.csv", format: csv, follow: true }

datasets:
  - id: tags
    match: { source: gateway, topic: iotgateway }
    explode: { path: /values }
    identity:
      tag: { template: "{/id}", split: "." }
    time: { field: /t, unit: ms }
    quality: { field: /q, map: { "true": good, "false": bad } }
    # Tags are numbers, flags and text.
    fields: [{ name: value, type: json, from: /v }]
  - { id: power, match: { source: meter }, identity: { meter: "{topic.1}" } }
  - id: results
    match: { source: bench }
    identity: { serial: "{/Serial}" }
    time: { field: /Time, unit: rfc3339, timezone: Europe/Berlin }
    # A result that is read again, from a file that was edited, keeps its id and so its row.
    event_id: { key: [serial, tested] }
    fields:
      - { name: tested, type: str, from: /Time }
      - { name: volts, type: f64, from: /Voltage }
      - { name: result, type: str, from: /Result }

  - { id: tag_changes, from: tags, on_change: {} }
  - { id: power_changes, from: power, on_change: { fields: { kw: 0.5 } } }
  - id: tag_minutes
    from: tags
    # A flag's mean is the share of its readings that were true. A tag of text has none.
    aggregate: { every: 1m, fields: { value: [mean] } }
    where: value_mean != null
  - { id: power_minutes, from: power, aggregate: { every: 1m, fields: { kw: [mean, max] } } }

sinks:
  - id: plant
    kind: mqtt_forward
    config:
      datasets: [tags, power, results]
      url: mqtt://plant.example
      client_id: line-2
      payload: json
      topic:
        tags: plant/{tag}
        power: plant/power/{meter}
        results: plant/bench/{serial}
  - id: database
    kind: postgres
    config:
      datasets: [tags, power, results]
      url: postgres://thadam@db.example/plant
      # password_file: ./postgres-password
  - id: cloud
    kind: mqtt_forward
    config:
      datasets: [tag_changes, power_changes, tag_minutes, power_minutes]
      url: mqtt://cloud.example
      client_id: line-2
      payload: json
      topic: line-2/{dataset}
