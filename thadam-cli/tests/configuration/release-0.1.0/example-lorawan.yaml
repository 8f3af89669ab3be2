# Uplinks from The Things Stack: the frame's bytes as hex, and how well each gateway heard it.
version: 1
pipeline: { name: lorawan, data_dir: ./data }
sources:
  - id: network
    kind: mqtt
    config: { url: "mqtt://localhost:1883", client_id: lorawan-in, topics: ["v3/+/devices/+/up"] }
datasets:
  - id: uplink
    match: { source: network, topic: "v3/+/devices/+/up" }
    identity: { application: "{topic.1}", dev_eui: "{/end_device_ids/dev_eui}" }
    time: { field: /received_at, unit: rfc3339 }
    fields:
      # The server leaves out a number that is zero.
      - { name: counter, type: u32, from: /uplink_message/f_cnt, default: 0 }
      - { name: port, type: u8, from: /uplink_message/f_port, default: 0 }
      - { name: frame, type: bytes, from: /uplink_message/frm_payload }
      - { name: decoded, type: json, from: /uplink_message/decoded_payload }
      - name: gateways
        type: list<record>
        from: /uplink_message/rx_metadata
        fields:
          - { name: id, type: str, from: /gateway_ids/gateway_id }
          - { name: rssi, type: f32 }
          - { name: snr, type: f32 }
sinks:
  - id: log
    kind: file
    config: { path: uplinks.jsonl }
