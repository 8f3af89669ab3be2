//! The keys that every MQTT source has.

/// Declares a closed config struct with the keys of every subscribing source before its own, and
/// gives it `fn subscriber`, which checks those keys and builds the source.
macro_rules! source_config {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $crate::connection::config::client_config! {
            $(#[$attribute])*
            pub struct $name {
                $($own)*
                /// How long the broker keeps this source's subscriptions and messages while it is
                /// away, in whole seconds. Under MQTT 3.1.1 the broker decides.
                #[serde(default = "crate::connection::config::seconds::<604_800>")]
                session_expiry: thadam_plugin::units::Span,
                /// A larger message is counted as lost, and quarantine gets its size and first bytes.
                #[serde(default = "crate::connection::config::sixteen_mebibytes")]
                max_message_bytes: thadam_plugin::units::Size,
            }
        }

        impl $name {
            fn subscriber<D: $crate::source::dialect::Dialect>(
                &self,
                setup: &mut thadam_plugin::Setup<'_>,
                topics: &[$crate::source::topics::Topic],
                retained: $crate::source::retained::Retained,
                dialect: D,
            ) -> Option<$crate::source::subscriber::Subscriber<D>> {
                let client = self.client(setup);
                let limits = (self.session_expiry, self.max_message_bytes);
                $crate::source::subscriber::Subscriber::build(setup, client, limits, topics, retained, dialect)
            }
        }
    };
}
pub(crate) use source_config;
