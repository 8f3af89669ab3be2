//! Makes topics and ACLs on a real cluster.

use std::ffi::CString;
use std::ptr;
use std::time::{Duration, SystemTime};

use conformance::{PATIENCE, wait_until};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::bindings::{
    self, rd_kafka_AclOperation_t as Operation, rd_kafka_AclPermissionType_t as Permission,
    rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_PREFIXED as PREFIXED,
    rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC as TOPIC,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode as Code;

/// The login that the rules are about.
pub const USER: &str = "edge";

#[derive(Clone, Copy)]
pub enum Rule {
    AllowWrite,
    /// The login is told that the topic exists, and no more.
    AllowDescribe,
    DenyWrite,
}

pub struct Admin(AdminClient<DefaultClientContext>);

impl Admin {
    pub fn new(bootstrap: &str) -> Self {
        Self(ClientConfig::new().set("bootstrap.servers", bootstrap).create().unwrap())
    }

    /// Makes a topic of three partitions with a name that no other has.
    pub fn new_topic(&self) -> String {
        let name = format!("thadam-test-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        self.create_topic(&name, 3, &[]);
        name
    }

    /// Asks for it in both ways, since a cluster may allow only one of them.
    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let limit = Duration::from_secs(20);
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
        topic.config.extend(settings);
        let options = AdminOptions::new().request_timeout(Some(limit));
        let created = block_on(self.0.create_topics([&topic], &options));
        wait_until(&format!("{name} exists (asking for it gave {created:?})"), || {
            let metadata = self.0.inner().fetch_metadata(Some(name), limit);
            metadata.is_ok_and(|metadata| metadata.topics()[0].error().is_none())
        });
    }

    pub fn delete_topic(&self, name: &str) {
        let deleted = block_on(self.0.delete_topics(&[name], &AdminOptions::new()));
        assert_eq!(deleted.unwrap(), [Ok(name.to_owned())]);
        // A broker applies changes in order.
        self.new_topic();
    }

    /// Adds a rule for the topics whose names start with `prefix`, and waits until it is in force.
    pub fn add_acl(&self, rule: Rule, prefix: &str) {
        let (allow, deny) = (
            Permission::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            Permission::RD_KAFKA_ACL_PERMISSION_TYPE_DENY,
        );
        let (permission, operation) = match rule {
            Rule::AllowWrite => (allow, Operation::RD_KAFKA_ACL_OPERATION_WRITE),
            Rule::AllowDescribe => (allow, Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE),
            Rule::DenyWrite => (deny, Operation::RD_KAFKA_ACL_OPERATION_WRITE),
        };
        let prefix = CString::new(prefix).unwrap();
        let principal = CString::new(format!("User:{USER}")).unwrap();
        let client = self.0.inner().native_ptr();
        // SAFETY: the client is live, the C strings are copied, and what is made is checked for null
        // and destroyed once, after its last use.
        let outcome = unsafe {
            let mut acl = bindings::rd_kafka_AclBinding_new(
                TOPIC,
                prefix.as_ptr(),
                PREFIXED,
                principal.as_ptr(),
                c"*".as_ptr(),
                operation,
                permission,
                ptr::null_mut(),
                0,
            );
            assert!(!acl.is_null(), "the ACL is not valid");
            let queue = bindings::rd_kafka_queue_new(client);
            bindings::rd_kafka_CreateAcls(client, &mut acl, 1, ptr::null(), queue);
            let event = bindings::rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32);
            assert!(!event.is_null(), "Kafka did not answer");
            let outcome = bindings::rd_kafka_event_error(event);
            bindings::rd_kafka_event_destroy(event);
            bindings::rd_kafka_queue_destroy(queue);
            bindings::rd_kafka_AclBinding_destroy(acl);
            outcome
        };
        assert_eq!(Code::from(outcome), Code::NoError);
        // A broker applies changes in order, so once it has a later topic it has the rule.
        self.new_topic();
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
