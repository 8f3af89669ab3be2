version: 1
pipeline: { name: convert, data_dir: ./data }
sources:
  - { id: input, kind: file, config: { path: "-" } }
datasets:
  - { id: readings, match: { source: input }, time: { field: /ts, unit: ms } }
sinks:
  - { id: output, kind: file, config: { path: "-" } }
