# The broker at the far end of the uplink. The readings are outside `topics`, so they pass straight
# to subscribers.
version: 1
pipeline: { name: far, data_dir: far }
sources:
  - id: broker
    kind: mqtt_listen
    config: { listen: "ADDRESS", topics: [notes] }
datasets:
  - { id: notes, match: { source: broker }, decode: text }
sinks:
  - { id: notes, kind: file, config: { path: notes.jsonl } }
