sinks:
  - id: cloud
    kind: mqtt_publish
    config:
      url: mqtts://203.0.113.7:443
      client_id: line-3-out
      topic: thadam/{dataset}/{robot}
      tls:
        ca: ca.pem
        cert: client.pem
        key: client.key
        server_name: broker.example   # the name in the broker's certificate
        alpn: [x-amzn-mqtt-ca]        # only if the broker asks for one
