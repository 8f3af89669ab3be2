//! A box whose clock is wrong.

use std::process::Command;
use std::time::{Duration, SystemTime};

use conformance::{Output, Scratch, holds_for, wait_until};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::child::{self, READINGS};
use super::server::Kafka;

/// faketime would also move the clock that librdkafka computes its waits by, and not the waits.
const SHIFTED_CLOCK: &str = "
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int outcome = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += SECONDS;
    return outcome;
}";

fn with_clock_shifted_by(seconds: i64, folder: &Scratch) -> Command {
    let library = folder.path("clock.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-xc", "-", &format!("-DSECONDS={seconds}"), "-o"]);
    Output::of(compile.arg(&library), SHIFTED_CLOCK).expect_code(0);
    let mut command = child::with_no_variables("env");
    command.env("LD_PRELOAD", library);
    command
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn records_of_a_box_with_a_wrong_clock_are_neither_refused_nor_deleted() {
    if child::send_if_child() {
        return;
    }
    let test = "local::clock::records_of_a_box_with_a_wrong_clock_are_neither_refused_nor_deleted";
    let kafka = Kafka::start();
    let to_1970 = 600 - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let topics = [
        // Without a key many records share the first request, and librdkafka calls them invalid.
        (5 * 3600, "properties: { linger.ms: 500 }"),
        (5 * 3600, "key: '{robot}'"),
        (to_1970, "compression: none"),
        (to_1970, "compression: zstd"),
    ]
    .map(|(seconds, keys)| {
        let topic = kafka.admin().new_topic();
        let mut wrapper = with_clock_shifted_by(seconds, &kafka.folder);
        let keys = format!("topic: {topic}, {keys}");
        child::send(test, &mut wrapper, &kafka.open_address(), &keys).expect_code(0);
        topic
    });

    // Once a record of 1970 has been deleted, ours have had their chance to be.
    kafka.admin().create_topic("old", 1, &[]);
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", kafka.open_address()).create().unwrap();
    producer.send(BaseRecord::<(), _>::to("old").payload("x").timestamp(600_000)).unwrap();
    wait_until("Kafka deletes a record of 1970", || {
        producer.client().fetch_watermarks("old", 0, Duration::from_secs(5)) == Ok((1, 1))
    });
    holds_for(Duration::from_secs(1), "the records stay", || {
        topics.iter().all(|topic| kafka.read(topic).len() == READINGS)
    });
    for topic in &topics {
        assert!(kafka.read(topic).iter().all(|record| record.timestamp_ms.is_none()));
    }
}
