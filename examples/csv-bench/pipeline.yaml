# A test bench saves a CSV for each day, and saves it again after each part.
version: 1
pipeline: { name: csv-bench, data_dir: ./data }
sources:
  - id: bench
    kind: file
    config: { path: "results-*.csv", format: csv, follow: true }
datasets:
  - id: results
    match: { source: bench }
    identity: { serial: "{/Serial}" }
    time: { field: /Time, unit: rfc3339, timezone: Europe/Berlin }
    fields:
      - { name: volts, type: f64, from: /Voltage, required: true }
      - { name: result, type: str, from: /Result }
sinks:
  - id: log
    kind: file
    config: { path: results.jsonl }
