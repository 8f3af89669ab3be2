//! The one list of the plugins in this binary.

use thadam_core::plugin::Registry;

pub fn registry() -> Registry {
    let registry = Registry::default()
        .source::<thadam_mqtt::MqttSourceConfig>()
        .source::<thadam_mqtt::modbee::ModbeeEventsConfig>()
        .source::<thadam_core::file::FileSourceConfig>()
        .sink::<thadam_mqtt::MqttPublishConfig>()
        .sink::<thadam_mqtt::modbee::ModbeeClientsConfig>()
        .sink::<thadam_core::file::FileSinkConfig>();
    #[cfg(feature = "kafka")]
    let registry = registry.sink::<thadam_kafka::KafkaConfig>();
    #[cfg(not(feature = "kafka"))]
    let registry = registry.sink_left_out("kafka", "kafka");
    registry
}
