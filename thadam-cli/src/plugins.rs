//! The one list of the plugins in the `thadam` binary.

use thadam_core::plugin::Registry;

/// Thadam's own plugins, as far as this crate's cargo features include them.
pub fn plugins() -> Registry {
    let registry = Registry::default()
        .source::<thadam_mqtt::MqttSourceConfig>()
        .source::<thadam_mqtt::MqttListenConfig>()
        .command::<thadam_mqtt::PasswdCommand>()
        .sink::<thadam_mqtt::MqttPublishConfig>()
        .sink::<thadam_mqtt::MqttForwardConfig>();

    #[cfg(feature = "modbee")]
    let registry = registry
        .source::<thadam_modbee::ModbeeEventsConfig>()
        .sink::<thadam_modbee::ModbeeClientsConfig>()
        .command::<thadam_modbee::ClientsCommand>();
    #[cfg(not(feature = "modbee"))]
    let registry = registry
        .source_left_out("modbee_events", "modbee")
        .sink_left_out("modbee_clients", "modbee");

    let registry = registry
        .source::<thadam_core::file::FileSourceConfig>()
        .sink::<thadam_core::file::FileSinkConfig>();

    #[cfg(feature = "http")]
    let registry = registry
        .source::<thadam_http::HttpListenConfig>()
        .sink::<thadam_http::HttpConfig>()
        .sink::<thadam_http::InfluxDbConfig>();
    #[cfg(not(feature = "http"))]
    let registry = registry
        .source_left_out("http_listen", "http")
        .sink_left_out("http", "http")
        .sink_left_out("influxdb", "http");

    #[cfg(feature = "modbus")]
    let registry =
        registry.source::<thadam_modbus::ModbusConfig>().command::<thadam_modbus::ModbusCommand>();
    #[cfg(not(feature = "modbus"))]
    let registry = registry.source_left_out("modbus", "modbus");

    #[cfg(feature = "kafka")]
    let registry = registry.sink::<thadam_kafka::KafkaConfig>();
    #[cfg(not(feature = "kafka"))]
    let registry = registry.sink_left_out("kafka", "kafka");

    #[cfg(feature = "postgres")]
    let registry = registry.sink::<thadam_postgres::PostgresConfig>();
    #[cfg(not(feature = "postgres"))]
    let registry = registry.sink_left_out("postgres", "postgres");

    registry
}
