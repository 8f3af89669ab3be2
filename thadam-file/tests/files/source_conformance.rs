//! The source passes the conformance suite, on a file and on a pipe.

use std::io::Write;
use std::sync::mpsc::{Sender, channel};

use conformance::Scratch;
use conformance::suite::Result;
use conformance::suite::source::{Case, Suite, Target};
use thadam_core::file::FileSourceConfig;
use thadam_core::plugin::Registry;

use crate::{append, hold_pipe, utf16, with_input};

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

/// Writes each run of messages in a form of its own.
struct Written {
    folder: Scratch,
    keys: &'static str,
    write: fn(&Scratch, usize, &[String]),
    runs: usize,
}

impl Target for Written {
    fn registry(&self) -> Registry {
        crate::registry()
    }

    fn source(&self) -> String {
        let keys = self.keys.replace("FOLDER", self.folder.root().to_str().unwrap());
        format!("kind: file, config: {{ {keys}, follow: true }}")
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        self.runs += 1;
        (self.write)(&self.folder, self.runs, payloads);
        Ok(())
    }

    fn captured_as(&self, payload: &str) -> String {
        if !self.keys.contains("csv") {
            return payload.to_owned();
        }
        conformance::json(payload).to_string().replace(r#""padding":"""#, r#""padding":null"#)
    }

    fn acknowledged(&mut self) -> Option<usize> {
        None
    }
}

fn check(keys: &'static str, start: &'static [u8], write: fn(&Scratch, usize, &[String])) {
    Suite::new(move || Written { folder: with_input(start), keys, write, runs: 0 }).run();
}

#[test]
fn a_pattern_conforms() {
    check("path: 'FOLDER/in*'", b"", |folder, run, payloads| {
        append(folder, &format!("in{}", run / 2), &(payloads.join("\n") + "\n"));
    });
}

#[test]
fn a_utf16_file_conforms() {
    check("path: FOLDER/in", b"\xff\xfe", |folder, _, payloads| {
        append(folder, "in", &utf16(&(payloads.join("\r\n") + "\r\n"), u16::to_le_bytes));
    });
}

#[test]
fn a_csv_conforms() {
    check("path: FOLDER/in, format: csv", b"Title\nn;text;padding\n", |folder, _, payloads| {
        let row = |payload: &String| {
            let message = conformance::json(payload);
            let [text, padding] = ["text", "padding"].map(|key| message[key].as_str().unwrap());
            format!("{};\"{}\";{padding}\n", message["n"], text.replace('"', "\"\""))
        };
        append(folder, "in", &payloads.iter().map(row).collect::<String>());
    });
}
