//! One dataset's decoder, for the commands that decode messages outside a pipeline.

use std::sync::Arc;

use thadam_data::dataset::Dataset;
use thadam_data::decode::{Decoder, NoEvent};
use thadam_data::event::{Event, EventKey};
use thadam_data::message::Captured;

pub struct Decoding {
    dataset: Arc<Dataset>,
    decoder: Decoder,
}

impl Decoding {
    pub fn new(dataset: &Arc<Dataset>) -> Self {
        let decoder = Decoder::new(&[dataset.source().to_owned()], std::slice::from_ref(dataset));
        Self { dataset: Arc::clone(dataset), decoder }
    }

    /// Shows `visit` each event of a message, or the reason that it would go to quarantine. What
    /// the dataset does not match, or filters out, is passed over.
    pub fn each<E>(
        &mut self,
        captured: &Captured<'_>,
        mut visit: impl FnMut(Result<Event<'_>, String>) -> Result<(), E>,
    ) -> Result<(), E> {
        if captured.source != self.dataset.source() {
            return Ok(());
        }
        self.decoder.start(captured);
        while let Some((part, decoded)) = self.decoder.advance(captured) {
            let key = EventKey { part, ..EventKey::default() };
            match decoded {
                Ok(()) => visit(Ok(self.decoder.event(key, *captured, true)))?,
                Err(NoEvent::Failed(reason)) => visit(Err(reason))?,
                Err(NoEvent::Filtered(_)) => {}
            }
        }
        Ok(())
    }
}
