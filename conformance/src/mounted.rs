//! A small filesystem of a test's own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::binary::Output;

/// A tmpfs, which is unmounted on drop. It needs root.
pub struct Mounted(PathBuf);

impl Mounted {
    pub const BYTES: u64 = 8 << 20;

    pub fn at(path: PathBuf) -> Mounted {
        fs::create_dir(&path).unwrap();
        let mounted = Mounted(path);
        mounted.mount(&["-t", "tmpfs", "-o", &format!("size={}", Self::BYTES), "tmpfs"]);
        mounted
    }

    pub fn remount(&self, option: &str) {
        self.mount(&["-o", &format!("remount,{option}")]);
    }

    fn mount(&self, args: &[&str]) {
        Output::of(Command::new("mount").args(args).arg(&self.0), "").expect_code(0);
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        Command::new("umount").arg(&self.0).status().ok();
    }
}
