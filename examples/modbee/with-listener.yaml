# Who is connected, to a modbee broker and to this box's own listener. The events of both go to one
# Kafka topic, and each has a table of its own, which `thadam clients` shows.
version: 1
pipeline: { name: who-is-connected, data_dir: ./data }

sources:
  # pipeline.yaml shows this source's login and queue.
  - id: modbee
    kind: modbee_events
    config: { url: "mqtt://localhost:1883", client_id: thadam-who-is-connected }
  # To be reached from other machines, listen on 0.0.0.0 and add a `password_file`.
  - id: devices
    kind: mqtt_listen
    config: { listen: "127.0.0.1:1884", client_events: true }

datasets:
  # These take only client events. Add a dataset and a sink for what the devices publish.
  - { id: broker, match: { source: modbee } }
  - { id: listener, match: { source: devices, topic: "$thadam/events/#" } }

sinks:
  - id: kafka
    kind: kafka
    config:
      datasets: [broker, listener]
      bootstrap: localhost:9092
      topic: client-events
      # One client's events stay in order. The same id at both places is two clients.
      key: "{dataset}/{clientid}"
      payload: raw

  - id: broker-clients
    kind: modbee_clients
    config: { datasets: [broker], path: ./broker-clients.json }
  - id: listener-clients
    kind: modbee_clients
    config: { datasets: [listener], path: ./listener-clients.json }
