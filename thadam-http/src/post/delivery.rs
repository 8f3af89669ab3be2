//! One attempt at a batch: which request goes next, and what its answer settles.

use hyper::body::Bytes;
use thadam_plugin::event::{EventId, EventKey};
use thadam_plugin::pack::{PackConfig, Packs, Payload};
use thadam_plugin::units::Size;
use thadam_plugin::{Batch, Failure, Progress, Rejection, Search};
use xxhash_rust::xxh3::Xxh3Default;

use super::denials::{Denials, Next};
use super::singles::{Singles, reject_riders};
use super::url::UrlTemplate;
use crate::client::target::uri;
use crate::client::{Client, Outcome, Post, denied};

pub struct Delivery<'a> {
    client: &'a mut Client,
    url: &'a UrlTemplate,
    payload: Payload,
    search: Search,
    denials: Denials,
    /// See [`Singles::riders`].
    riders: Vec<(EventKey, EventKey)>,
}

impl<'a> Delivery<'a> {
    pub fn new(client: &'a mut Client, url: &'a UrlTemplate, payload: Payload) -> Self {
        let (search, denials, riders) = Default::default();
        Self { client, url, payload, search, denials, riders }
    }

    pub async fn run(
        mut self,
        batch: &mut Batch,
        pack: Option<PackConfig>,
    ) -> Result<Vec<Rejection>, Failure> {
        while self.search.start_pass() || self.denials.start_pass() {
            match pack {
                Some(config) => self.send_packs(batch, config).await?,
                None => self.send_singles(batch).await?,
            }
        }
        self.denials.finish()?;
        let mut rejections = self.search.finish(batch.progress())?;
        reject_riders(&self.riders, &mut rejections);
        Ok(rejections)
    }

    async fn send_packs(
        &mut self,
        batch: &mut Batch,
        mut config: PackConfig,
    ) -> Result<(), Failure> {
        let cannot_pack = |error| Failure::transient(format!("cannot make a pack: {error}"));
        config.max_bytes = config.max_bytes.min(Size(self.client.body_limit() as u64));
        let (mut packs, progress) = Packs::of(batch, &config, self.payload).map_err(cannot_pack)?;
        let (template, mut ids) = (self.url, Vec::new());
        loop {
            let read = packs.read(progress, |event, url| {
                let number = event.key.number as usize;
                ids.resize(ids.len().max(number + 1), EventId::default());
                ids[number] = event.id;
                template.render(event, url)
            });
            let Some(pack) = read.map_err(cannot_pack)? else { return Ok(()) };
            let (url, events) = (pack.destination(), pack.events());
            self.search.begin(events);
            while let Some(range) = self.search.next_range() {
                if !self.may_send(url, events, progress) {
                    break;
                }
                let part = (range.len() < events.len()).then(|| pack.part(range));
                let part = part.transpose().map_err(cannot_pack)?;
                let part = part.as_ref().unwrap_or(&pack);
                let ids = part.events().iter().map(|event| ids[event.number as usize]);
                let key = idempotency_key(ids, url, part.bytes());
                self.send(url, part.bytes(), key, progress).await?;
            }
        }
    }

    async fn send_singles(&mut self, batch: &mut Batch) -> Result<(), Failure> {
        let (mut singles, progress) = Singles::of(batch, self.payload);
        while singles.fill(self.url, progress) {
            let (keys, mut first) = (singles.keys(), 0);
            self.search.begin_one_by_one(keys);
            while let Some(range) = self.search.next_range() {
                let index = first + range.start;
                let (id, url, body) = singles.get(index);
                if self.may_send(url, &keys[index..=index], progress) {
                    self.send(url, body, idempotency_key([id], url, body), progress).await?;
                } else {
                    first = index + 1;
                    self.search.begin_one_by_one(&keys[first..]);
                }
            }
        }
        self.riders = singles.riders;
        Ok(())
    }

    /// Not if the URL was denied. Its open `events` are rejected once that is its own fault.
    fn may_send(&self, url: &str, events: &[EventKey], progress: &mut Progress) -> bool {
        let next = self.denials.next(url);
        if let Next::Reject(reason) = next {
            for &event in events {
                if progress.is_open(event) {
                    progress.reject(Rejection::refused(event, reason));
                }
            }
        }
        matches!(next, Next::Send)
    }

    /// After a denial, the search still asks for the same events.
    async fn send(
        &mut self,
        url: &str,
        body: &[u8],
        idempotency_key: u128,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let post = Post {
            uri: uri(url).map_err(Failure::fatal)?,
            body: Bytes::copy_from_slice(body),
            gzip: false,
            idempotency_key: Some(idempotency_key),
            messages: 1,
        };
        match self.client.post(post).await?.outcome()? {
            Outcome::Accepted => {
                self.search.accepted(progress);
                self.denials.accepted(url);
            }
            Outcome::Refused(reason) => self.search.refused(progress, reason),
            Outcome::Failed(reason) => self.client.failed(&mut self.search, progress, reason)?,
            Outcome::Denied(reason) if self.url.varies() => self.denials.denied(url, reason)?,
            Outcome::Denied(reason) => return Err(denied(&reason)),
        }
        Ok(())
    }
}

/// The same for the same request, also after a restart. Equal bodies of other events differ in it,
/// and so does the same event once its dataset has been mended.
fn idempotency_key(ids: impl IntoIterator<Item = EventId>, url: &str, body: &[u8]) -> u128 {
    let mut hasher = Xxh3Default::new();
    ids.into_iter().for_each(|id| hasher.update(&id.0.to_le_bytes()));
    [url.as_bytes(), b" ", body].into_iter().for_each(|part| hasher.update(part));
    hasher.digest128()
}
