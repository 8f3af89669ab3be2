# Two energy meters of one model behind a gateway. Each poll goes to a file, with minute averages.
version: 1
pipeline: { name: meters, data_dir: ./data }

sources:
  - id: meters
    kind: modbus
    config:
      url: tcp://192.0.2.5:502
      every: 1s
      units:
        - unit: 1
          topic: meters/main
          points: &meter
            - { name: kw, reference: 40001, type: f32, order: CDAB }
            - { name: decivolts, reference: 40003 }
            - { name: alarm, reference: 40004, bit: 2 }
            - { name: running, table: coil, address: 0 }
        - { unit: 2, topic: meters/compressor, points: *meter }

datasets:
  - id: readings
    match: { source: meters }
    identity: { meter: "{topic.1}" }
    fields:
      - { name: kw, type: f32 }
      - { name: volts, from: /decivolts, type: f32, scale: 0.1 }
      - { name: alarm, type: bool }
      - { name: running, type: bool }
  - id: minutes
    from: readings
    aggregate: { every: 1m, fields: { kw: [mean, max] } }

sinks:
  - id: archive
    kind: file
    config: { path: ./meters.jsonl }
