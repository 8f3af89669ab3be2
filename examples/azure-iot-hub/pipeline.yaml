# Azure IoT Hub speaks MQTT 3.1.1, and gives a device one connection and one topic.
# It takes 256 KB in a message. A hub's devices share its quota of messages.
version: 1
pipeline: { name: azure-iot-hub, data_dir: ./data }
sources:
  - id: plant
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: azure-in, topics: ["meters/+/reading"] }
datasets:
  - id: readings
    match: { source: plant }
    identity: { meter: "{topic.1}" }
    time: { field: /ts, unit: ms }
sinks:
  - id: azure
    kind: mqtt_forward
    config:
      url: mqtts://example.azure-devices.net:8883
      protocol: v311
      tls: { ca: ca.pem }
      client_id: line-3
      username: example.azure-devices.net/line-3/?api-version=2021-04-12
      # A SAS token. It is read at each connect, so write a new one here before it expires.
      password_file: token
      topic: devices/line-3/messages/events/
      payload: json
      # Stream Analytics reads this.
      pack: { max_wait: 30s, max_bytes: 250KB, compression: gzip }
    delivery: { max_messages_per_second: 2 }
