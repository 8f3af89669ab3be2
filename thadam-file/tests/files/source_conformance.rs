//! The source passes the conformance suite, on a file and on a pipe.

use std::io::Write;
use std::sync::mpsc::{Sender, channel};

use conformance::Scratch;
use conformance::suite::Result;
use conformance::suite::source::{Case, Suite, Target};
use thadam_core::file::FileSourceConfig;
use thadam_core::plugin::Registry;

use crate::{append, hold_pipe, with_input};

struct Input {
    folder: Scratch,
    /// Leads to the pipe's writer, if it is a pipe.
    writer: Option<Sender<String>>,
}

impl Target for Input {
    fn registry(&self) -> Registry {
        Registry::default().source::<FileSourceConfig>()
    }

    fn source(&self) -> String {
        format!("kind: file, config: {{ path: {:?}, follow: true }}", self.folder.path("in"))
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        let text = payloads.join("\n") + "\n";
        match &self.writer {
            Some(writer) => writer.send(text)?,
            None => append(&self.folder, "in", &text),
        }
        Ok(())
    }

    fn acknowledged(&mut self) -> Option<usize> {
        None
    }
}

#[test]
fn a_file_conforms() {
    Suite::new(|| Input { folder: with_input(""), writer: None }).run();
}

#[test]
fn a_pipe_conforms() {
    let new_target = || {
        let folder = Scratch::default();
        let mut pipe = hold_pipe(&folder);
        let (writer, texts) = channel::<String>();
        std::thread::spawn(move || texts.iter().try_for_each(|it| pipe.write_all(it.as_bytes())));
        Input { folder, writer: Some(writer) }
    };
    Suite::new(new_target).skip(Case::AcknowledgeAfterSync, "a pipe cannot be read again").run();
}
