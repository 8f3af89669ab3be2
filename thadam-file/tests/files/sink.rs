use std::fs;

use conformance::Scratch;
use conformance::suite::{Case, Flaw, Outage, Result, Suite, Target};
use thadam_core::plugin::Registry;

use crate::{append, delivered, expect, follow, registry, rename, run_to_end};

struct Folder(Scratch);

impl Target for Folder {
    fn registry(&self) -> Registry {
        registry()
    }

    fn sink(&self) -> String {
        format!("kind: file, config: {{ path: {:?} }}", self.0.path("disk/out"))
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        self.0.read("disk/out").lines().map(Vec::from).collect()
    }

    fn flaw(&self) -> Flaw {
        Flaw::Raw
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        rename(&self.0, "disk", "unmounted");
        match outage {
            Outage::Down => Ok(()),
            Outage::Fatal => Ok(fs::write(self.0.path("disk"), "not a folder")?),
            _ => outage.unsupported(),
        }
    }

    fn restore(&mut self) -> Result<()> {
        fs::remove_file(self.0.path("disk")).ok();
        rename(&self.0, "unmounted", "disk");
        Ok(())
    }
}

#[test]
fn conforms() {
    let new_target = || {
        let folder = Scratch::default();
        folder.write("disk/out", "");
        Folder(folder)
    };
    Suite::new(new_target)
        .skip(Case::WithheldAcknowledgement, "a file sends no acknowledgements")
        .skip(Case::CutMidBatch, "a size limit binds a whole process, so the binary is tested")
        .run();
}

#[test]
fn it_moves_to_the_new_file_after_a_rotation_or_a_truncation() {
    let folder = Scratch::default();
    folder.write("in", "a\n");
    let pipeline = follow(&folder);
    pipeline.wait_status(|status| status.sinks[0].delivered == 1);
    rename(&folder, "out", "out.1");
    append(&folder, "in", "b\n");
    expect(&folder, &["b"]);
    assert_eq!(folder.json_lines("out.1").len(), 1);
    folder.write("out", "");
    append(&folder, "in", "c\n");
    expect(&folder, &["c"]);
}

#[test]
fn half_an_envelope_from_a_crash_is_cut_off() {
    let long = format!(r#"{{"_event_id":"{}"#, "0".repeat(10_000));
    for torn in ["{", r#"{"_event_id":"01"#, &long, "\0\0\0"] {
        let folder = Scratch::default();
        folder.write("in", "b\n");
        folder.write("out", format!("{{\"value\":\"a\"}}\n{torn}"));
        run_to_end(&folder, "");
        assert_eq!(delivered(&folder), ["a", "b"]);
    }
}

#[test]
fn a_whole_last_line_is_kept() {
    for whole in [r#"{"value":"a"}"#, r#"{"_event_id":"01","value":"a"}"#] {
        let folder = Scratch::default();
        folder.write("in", "b\n");
        folder.write("out", whole);
        run_to_end(&folder, "");
        assert_eq!(delivered(&folder), ["a", "b"]);
    }
}
