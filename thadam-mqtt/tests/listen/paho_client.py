"""Publishes 100 messages with paho, and prints them as its own subscription gets them back."""

import sys

from paho.mqtt import client as mqtt


def main() -> None:
    port, protocol, qos = map(int, sys.argv[1:])
    client = mqtt.Client(client_id="paho", protocol=protocol)
    received: list[str] = []
    client.on_message = lambda _client, _data, message: received.append(message.payload.decode())
    client.connect("127.0.0.1", port)
    client.subscribe("paho/#", qos)
    sent = [client.publish("paho/n", str(number), qos) for number in range(100)]
    while len(received) < len(sent) or not all(one.is_published() for one in sent):
        if client.loop() != mqtt.MQTT_ERR_SUCCESS:
            sys.exit("the connection was lost")
    client.disconnect()
    print(*received, sep="\n")


if __name__ == "__main__":
    main()
