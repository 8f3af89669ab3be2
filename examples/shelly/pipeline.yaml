# Shelly's second generation sends changes of state and button events on one topic.
version: 1
pipeline: { name: shelly, data_dir: ./data }
sources:
  - id: home
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: shelly-in, topics: ["+/events/rpc"] }
datasets:
  - id: power
    match:
      source: home
      where: method == "NotifyStatus" && has(params["switch:0"].apower)
    identity: { device: "{/src}" }
    time: { field: /params/ts, unit: s }
    fields:
      - { name: watts, type: f32, from: "/params/switch:0/apower" }
      - { name: total_kwh, type: f64, from: "/params/switch:0/aenergy/total", scale: 0.001 }
      - { name: in_use, type: bool, expr: watts > 5 }
  - id: buttons
    match: { source: home, where: method == "NotifyEvent" }
    explode: { path: /params/events }
    identity: { device: "{^/src}", input: "{/component}" }
    time: { field: /ts, unit: s }
    fields: [{ name: event, type: str }]
    where: event.endsWith("_push")
sinks:
  - id: log
    kind: file
    config: { path: shelly.jsonl }
