//! Sends a batch, and sends again what was held back beside a record that Kafka refused.

use async_trait::async_trait;
use thadam_plugin::Batch;
use thadam_plugin::event::Event;
use thadam_plugin::{Class, Failure, Preview, Rejection, Severity, Sink};

use crate::ledger::Ledger;
use crate::producer::{Cluster, Producer};
use crate::record::{ID_HEADER, Layout, TOPIC_HEADER};
use crate::reports::Refusal;
use crate::topics::Topics;

pub struct KafkaSink {
    cluster: Cluster,
    layout: Layout,
    topics: Topics,
    ledger: Ledger,
    /// librdkafka's `batch.size`, which shrinks to what the topics take.
    batch_size: usize,
    producer: Option<Producer>,
}

impl KafkaSink {
    pub fn new(cluster: Cluster, layout: Layout, topics: Topics) -> Self {
        let batch_size = cluster.settings.get("batch.size").and_then(|size| size.parse().ok());
        let batch_size = batch_size.unwrap_or(1_000_000);
        Self { cluster, layout, topics, ledger: Ledger::default(), batch_size, producer: None }
    }

    fn discard_producer(&mut self) {
        if let Some(producer) = self.producer.take() {
            producer.close();
        }
    }

    async fn deliver(&mut self, batch: &mut Batch) -> Result<(), Failure> {
        loop {
            let Some(producer) = self.producer.as_mut().filter(|producer| producer.is_reusable())
            else {
                self.open().await?;
                continue;
            };
            let refusals =
                send(batch, producer, &mut self.layout, &mut self.topics, &mut self.ledger).await?;
            if refusals.is_empty() {
                return Ok(());
            }
            if !self.ledger.judge(&refusals, &mut self.batch_size) {
                return Err(producer.explain(&refusals));
            }
        }
    }
}

/// Sends the events that are still open, and stops early if Kafka refuses some.
async fn send(
    batch: &mut Batch,
    producer: &mut Producer,
    layout: &mut Layout,
    topics: &mut Topics,
    ledger: &mut Ledger,
) -> Result<Vec<Refusal>, Failure> {
    let mut events = batch.events();
    for number in 0.. {
        let Some(event) = events.read() else { break };
        if !ledger.is_open(number, event.key) {
            continue;
        }
        let record = match layout.record(&event) {
            Ok(record) => record,
            Err(reason) => {
                ledger.reject(number, |event| Rejection::new(event, reason));
                continue;
            }
        };
        if !topics.exists(producer, record.topic).await? {
            let reason = format!(
                "Kafka has no topic `{}`; create it, and retry after five minutes or a restart",
                record.topic
            );
            ledger.reject(number, |event| Rejection::refused(event, reason));
            continue;
        }
        while !producer.offer(number, &record) {
            let refusals = producer.settle(|number| ledger.settle(number)).await?;
            if !refusals.is_empty() {
                return Ok(refusals);
            }
        }
    }
    producer.settle(|number| ledger.settle(number)).await
}

#[async_trait]
impl Sink for KafkaSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.discard_producer();
        let producer = self.producer.insert(Producer::new(&self.cluster, self.batch_size)?);
        self.topics.verify(producer).await
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.ledger.turn_to(batch.id());
        let settled = self.ledger.settled();
        match self.deliver(batch).await {
            Ok(()) => Ok(self.ledger.finish()),
            Err(mut failure) => {
                self.discard_producer();
                if !failure.is_fatal() && self.ledger.settled() > settled {
                    failure.severity = Severity::Interrupted;
                }
                Err(failure)
            }
        }
    }

    async fn idle(&mut self) -> Failure {
        let Some(producer) = &mut self.producer else {
            return Failure::transient("the sink is not open");
        };
        loop {
            producer.doubt().await;
            if let Err(failure) = self.topics.probe(producer).await {
                return failure;
            }
        }
    }

    async fn close(&mut self) {
        self.discard_producer();
        self.cluster.producers_gone().await;
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let record = self.layout.record(event)?;
        let mut attributes = vec![("topic", record.topic.to_owned())];
        attributes.extend(record.key.map(|key| ("key", key.to_owned())));
        let headers =
            [(ID_HEADER, record.id.to_string()), (TOPIC_HEADER, record.mqtt_topic.into())];
        attributes.extend(headers.map(|(name, value)| (name.to_str().unwrap_or_default(), value)));
        Ok(Preview { attributes, body: record.value.to_vec() })
    }
}
