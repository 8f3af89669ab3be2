//! The sink and the source against brokers. Every broker runs the same cases; only its launcher
//! differs. Those in containers are ignored unless asked for:
//!
//! ```text
//! cargo nextest run -p thadam-mqtt --run-ignored only -E 'binary(docker_publish)'
//! ```

mod containers;
mod forward;
mod server;
mod sink;
mod source;
mod target;

use std::time::Duration;

use conformance::scripted::{Answer, ScriptedBroker, Settings};
use conformance::{Broker, Container};
use server::{Server, container_or_running};

macro_rules! cases {
    ($broker:ident, $launch:expr, $mark:meta, [$($module:ident::$case:ident),* $(,)?]) => {
        mod $broker {
            use super::*;

            fn launch() -> Box<dyn Server> {
                $launch
            }

            $(
                #[test]
                #[$mark]
                fn $case() {
                    $module::$case(launch());
                }
            )*
        }
    };
}

macro_rules! broker {
    ($broker:ident, $launch:expr, $mark:meta $(, $module:ident::$case:ident)*) => {
        cases!($broker, $launch, $mark, [
            sink::a_qos_1_batch_arrives_with_its_topics_and_envelopes,
            sink::a_qos_0_batch_arrives_with_its_topics_and_envelopes,
            sink::a_restart_in_mid_batch_fails_the_write_and_a_retry_delivers_everything,
            sink::tls_delivers_only_to_a_trusted_broker,
            sink::mutual_tls_delivers_only_with_a_client_certificate,
            sink::the_sink_conforms_at_qos_1,
            sink::the_sink_conforms_at_qos_1_under_mqtt_311,
            sink::the_sink_conforms_at_qos_0,
            forward::the_forwarder_conforms_raw,
            forward::the_forwarder_conforms_as_json,
            forward::the_forwarder_conforms_packed,
            source::the_source_captures_in_order_under_either_protocol,
            source::the_source_gets_what_was_queued_while_it_was_stopped,
            source::the_source_loses_nothing_when_its_acknowledgements_are_lost,
            source::the_source_reports_a_lost_session_and_subscribes_again,
            source::the_source_drops_a_filter_that_left_its_config,
            source::the_source_skips_an_oversized_message_on_the_same_connection,
            source::the_source_takes_one_copy_of_a_message_that_matches_two_filters,
            $($module::$case,)*
        ]);
    };
}

broker!(
    mosquitto,
    container_or_running(Container::mosquitto),
    ignore = "needs Docker",
    source::the_source_takes_a_retained_message_once,
    source::the_source_skips_a_stored_retained_message_and_takes_a_live_one
);

broker!(
    emqx,
    container_or_running(Container::emqx),
    ignore = "needs Docker",
    source::the_source_takes_a_retained_message_once,
    source::the_source_skips_a_stored_retained_message_and_takes_a_live_one
);

/// Our own scripted broker, set to behave as EMQX 5.8.6 was seen to. It is no new evidence about EMQX.
fn simulated_emqx() -> ScriptedBroker {
    let broker = ScriptedBroker::start(Settings::emqx());
    // With no delay, a client could never be seen to exceed the window.
    broker.on_publish(|_, _| Answer::AcceptAfter(Duration::from_millis(5)));
    broker
}

broker!(
    emqx_simulation,
    Box::new(simulated_emqx()),
    cfg(test),
    source::the_source_takes_a_retained_message_once,
    source::the_source_skips_a_stored_retained_message_and_takes_a_live_one
);

// It keeps no retained messages.
broker!(embedded, Box::new(Broker::start().unwrap()), cfg(test));
