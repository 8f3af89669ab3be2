# Kepware's IoT Gateway sends many tags in one message, each with a dotted name and a quality flag.
version: 1
pipeline: { name: kepware, data_dir: ./data }
sources:
  - id: gateway
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: kepware-in, topics: [iotgateway] }
datasets:
  - id: tags
    match: { source: gateway }
    explode: { path: /values }
    identity:
      tag: { template: "{/id}", split: "." }
    time: { field: /t, unit: ms }
    quality: { field: /q, map: { "true": good, "false": bad } }
    fields:
      # Tags are of many types.
      - { name: value, type: json, from: /v }
sinks:
  - id: plant
    kind: mqtt_publish
    config: { url: "mqtt://localhost:1883", client_id: kepware-out, topic: "plant/{tag}" }
