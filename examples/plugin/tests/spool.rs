use std::fs;

use conformance::suite::{Case, Flaw, Outage, Result, Suite, Target};
use conformance::{Scratch, Thadam, json};
use thadam_core::plugin::Registry;

fn spooled(scratch: &Scratch) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(scratch.path("outbox")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files.iter().map(|file| scratch.read(file)).collect::<String>().lines().map(Vec::from).collect()
}

struct Outbox(Scratch);

impl Target for Outbox {
    fn registry(&self) -> Registry {
        Registry::default().sink::<spool_plugin::Spool>()
    }

    fn sink(&self) -> String {
        format!("kind: spool, config: {{ folder: {:?} }}", self.0.path("outbox"))
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        spooled(&self.0)
    }

    fn flaw(&self) -> Flaw {
        Flaw::Raw
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        fs::rename(self.0.path("outbox"), self.0.path("away"))?;
        match outage {
            Outage::Down => Ok(()),
            Outage::Fatal => Ok(fs::write(self.0.path("outbox"), "a file")?),
            _ => outage.unsupported(),
        }
    }

    fn restore(&mut self) -> Result<()> {
        fs::remove_file(self.0.path("outbox")).ok();
        Ok(fs::rename(self.0.path("away"), self.0.path("outbox"))?)
    }
}

#[test]
fn conforms() {
    let new_target = || {
        let scratch = Scratch::default();
        fs::create_dir(scratch.path("outbox")).unwrap();
        Outbox(scratch)
    };
    Suite::new(new_target)
        .skip(Case::WithheldAcknowledgement, "a folder sends no acknowledgements")
        .skip(Case::CutMidBatch, "a file appears whole or not at all")
        .run();
}

#[test]
fn its_own_program_runs_a_pipeline() {
    let program = Thadam::new(env!("CARGO_BIN_EXE_spool-plugin"))
        .with_config(include_str!("../pipeline.yaml"));
    fs::create_dir(program.path("outbox")).unwrap();
    program.exec_with_input(&[Thadam::CONFIG], "{\"n\":1}\n{\"n\":2}\n").expect_code(0);
    let numbers: Vec<_> = spooled(&program).iter().map(|line| json(line)["n"].take()).collect();
    assert_eq!(numbers, [1, 2]);
}
