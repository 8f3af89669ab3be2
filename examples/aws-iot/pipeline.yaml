# AWS IoT Core takes 128 KB in a message, and 100 messages a second on a connection.
# It closes the connection on a topic that the thing's policy does not allow.
version: 1
pipeline: { name: aws-iot, data_dir: ./data }
sources:
  - id: plant
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: aws-in, topics: ["meters/+/reading"] }
datasets:
  - id: readings
    match: { source: plant }
    identity: { meter: "{topic.1}" }
    time: { field: /ts, unit: ms }
sinks:
  - id: aws
    kind: mqtt_forward
    config:
      url: mqtts://example-ats.iot.eu-west-1.amazonaws.com:8883
      client_id: line-3
      tls: { ca: ca.pem, cert: device.pem, key: device.key }
      # Straight to the rule `readings`, which can split an array but not decompress.
      topic: $aws/rules/readings/{meter}
      payload: json
      pack: { format: array }
    delivery: { max_messages_per_second: 90, max_bytes_per_second: 400KB }
