# A bridge in both directions: readings go up as they are, and commands come down.
# The two directions must share no topic, or a message would circle for ever. `validate` checks that.
version: 1
pipeline: { name: bridge, data_dir: ./data }
sources:
  - id: local
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: bridge-in, topics: ["plant/#"] }
  - id: remote
    kind: mqtt
    config: { url: "mqtt://central.example", client_id: site-7-in, topics: ["commands/#"] }
datasets:
  # `decode: raw` takes any payload, also an empty one.
  - { id: readings, match: { source: local }, decode: raw }
  - { id: commands, match: { source: remote }, decode: raw }
sinks:
  - id: up
    kind: mqtt_forward
    config:
      datasets: [readings]
      url: mqtt://central.example
      client_id: site-7-out
      status_topic: bridges/site-7
  - id: down
    kind: mqtt_forward
    config: { datasets: [commands], url: "mqtt://localhost:1883", client_id: bridge-out }
    # A command that could not be passed on soon is better not passed on at all. Its age
    # counts from its capture here. While the link is cut, commands wait at the far broker instead,
    # so their sender should give them an MQTT 5 Message Expiry Interval too.
    delivery: { max_age: 5m }
