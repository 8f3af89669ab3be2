version: 1
pipeline: { name: spool, data_dir: ./data }
sources:
  - { id: input, kind: file, config: { path: "-" } }
datasets:
  - { id: readings, match: { source: input } }
sinks:
  - { id: outbox, kind: spool, config: { folder: ./outbox } }
