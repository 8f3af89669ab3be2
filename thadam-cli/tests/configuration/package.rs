//! The Debian package, unpacked and not installed.

use std::process::Command;

use conformance::Output;

use crate::{in_project, thadam};

fn stdout_of(command: &mut Command) -> String {
    Output::of(command, "").expect_code(0).stdout
}

#[test]
#[ignore = "needs dpkg-deb and readelf"]
fn the_package_holds_a_service_that_its_own_binary_and_config_can_run() {
    let scratch = thadam();
    let mut make = Command::new(in_project("packaging/make-deb"));
    make.args(["--binary", env!("CARGO_BIN_EXE_thadam"), "--out"]).arg(scratch.path("out"));
    // Compressing a debug build would take a minute.
    let package = stdout_of(make.env("DPKG_DEB_COMPRESSOR_LEVEL", "0"));
    stdout_of(Command::new("dpkg-deb").args(["-R", package.trim()]).arg(scratch.path("root")));

    let control = scratch.read("root/DEBIAN/control");
    assert!(control.contains(concat!("\nVersion: ", env!("CARGO_PKG_VERSION"), "\n")), "{control}");
    assert!(control.contains("libc6 (>= 2."), "{control}");
    stdout_of(
        Command::new("md5sum")
            .args(["--check", "DEBIAN/md5sums"])
            .current_dir(scratch.path("root")),
    );
    for file in [
        "man/man1/thadam-modbus-read.1.gz",
        "man/man1/thadam-quarantine-retry.1.gz",
        "man/man1/thadam-reload.1.gz",
        "bash-completion/completions/thadam",
        "doc/thadam/changelog.gz",
        "doc/thadam/copyright",
        "doc/thadam/docs/operating.md",
        "doc/thadam/CHANGELOG.md",
        "doc/thadam/examples/csv-bench/results-2026-07-15.csv",
        "doc/thadam/examples/lte-fleet/central.yaml",
        "doc/thadam/examples/plugin/tests/spool.rs",
        "doc/thadam/examples/postgres/panel.sql",
        "doc/thadam/examples/sparkplug/birth.bin",
        "thadam/serial.conf",
    ] {
        assert!(scratch.path(format!("root/usr/share/{file}")).exists(), "{file} is missing");
    }

    let unit = scratch.read("root/lib/systemd/system/thadam.service");
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let (binary, config) = start.split_once(" run ").unwrap();
    assert_eq!(scratch.read("root/DEBIAN/conffiles").trim(), config);
    let [binary, config] = [binary, config].map(|path| format!("root{path}"));
    assert!(scratch.read(&config).contains("data_dir: /var/lib/thadam\n"));
    assert!(scratch.read(&config).contains("path: /var/lib/thadam/events.jsonl\n"));
    stdout_of(Command::new(scratch.path(binary)).arg("validate").arg(scratch.path(config)));
}

fn setting(key: &str) -> &'static str {
    let mut lines = include_str!("../../../packaging/thadam.service").lines();
    lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).expect(key)
}

#[test]
fn the_service_is_started_again_within_a_second_however_often_it_ends() {
    let pause = humantime::parse_duration(setting("RestartSec")).unwrap();
    assert!(pause.as_millis() < 1000, "{pause:?}");
    assert_eq!(setting("Restart"), "always");
    assert_eq!(setting("StartLimitIntervalSec"), "0");
}

#[test]
fn the_service_reloads_the_config_that_it_runs_through_the_command() {
    assert_eq!(setting("ExecReload"), setting("ExecStart").replace(" run ", " reload "));
}

#[test]
fn the_service_may_open_a_socket_for_each_of_ten_thousand_devices() {
    assert!(setting("LimitNOFILE").parse::<u32>().unwrap() >= 10_000 + 256);
    assert!(setting("RestrictAddressFamilies").contains("AF_INET AF_INET6"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_drop_in_for_serial_ports_lets_the_service_open_them() {
    let (scratch, binary) = (thadam(), env!("CARGO_BIN_EXE_thadam"));
    let unit = include_str!("../../../packaging/thadam.service").replace("/usr/bin/thadam", binary);
    let unit = scratch.write("thadam.service", unit);
    scratch.write("thadam.service.d/serial.conf", include_str!("../../../packaging/serial.conf"));
    let mut verify = Command::new("systemd-analyze");
    verify.args(["verify", "--man=no"]).arg(unit);
    let complaints = Output::of(&mut verify, "").expect_code(0).stderr;
    assert!(!complaints.contains("thadam.service"), "{complaints}");

    // At this level it prints the settings that are in force.
    let settings = stdout_of(verify.env("SYSTEMD_LOG_LEVEL", "debug"));
    for setting in [
        "PrivateDevices: no",
        "DevicePolicy: closed",
        "DeviceAllow: char-ttyUSB rw",
        "SupplementaryGroups: dialout",
    ] {
        assert!(settings.contains(setting), "`{setting}` is not in:\n{settings}");
    }
}
