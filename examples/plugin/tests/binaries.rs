//! Binaries that hand their plugins to `thadam_cli::main`.

use std::fs;

use conformance::{Thadam, json};

const CONFIG: &str = include_str!("../pipeline.yaml");

fn program(binary: &str, config: &str) -> Thadam {
    let program = Thadam::new(binary).with_config(config);
    fs::create_dir(program.path("outbox")).unwrap();
    program
}

fn spool() -> Thadam {
    program(env!("CARGO_BIN_EXE_thadam-spool"), CONFIG)
}

fn counter() -> Thadam {
    let config = CONFIG.replace(r#"file, config: { path: "-" }"#, "counter, config: { up_to: 3 }");
    program(env!("CARGO_BIN_EXE_counter"), &config)
}

fn stdout(program: &Thadam, arguments: &[&str]) -> String {
    program.exec(arguments).expect_code(0).stdout
}

fn spooled_numbers(program: &Thadam) -> Vec<u64> {
    let files = fs::read_dir(program.path("outbox")).unwrap();
    let text: String = files.map(|file| program.read(file.unwrap().path())).collect();
    let mut numbers: Vec<_> = text.lines().map(|line| json(line)["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn every_command_knows_the_added_sink() {
    let program = spool();
    assert!(stdout(&program, &["validate", Thadam::CONFIG]).contains("valid, with 1 source"));
    assert!(stdout(&program, &["schema"]).contains("A folder that exists."));
    let preview = program.exec_with_input(&["preview", Thadam::CONFIG, "--json"], r#"{"n":1}"#);
    assert_eq!(preview.expect_code(0).json()["sink"], "outbox");

    let run = program.exec_with_input(&["run", Thadam::CONFIG], "{\"n\":1}\nbroken\n");
    let log = run.expect_code(0).stderr;
    assert!(log.contains("is starting spool") && log.contains("sink outbox: "), "{log}");
    assert_eq!(spooled_numbers(&program), [1]);
    assert_eq!(program.status()["sinks"][0]["kind"], "spool");
    assert!(stdout(&program, &["quarantine", "list", Thadam::CONFIG]).contains("broken"));
}

#[test]
fn hints_and_completions_name_the_binary_that_was_run() {
    let program = spool();
    assert!(stdout(&program, &["init", "new.yaml"]).contains("thadam-spool run new.yaml"));
    assert!(stdout(&program, &["completions", "fish"]).contains("complete -c thadam-spool "));
}

#[test]
fn the_log_has_the_lines_of_a_plugin_from_any_crate() {
    let program = counter();
    let log = program.exec(&["run", Thadam::CONFIG]).expect_code(0).stderr;
    assert!(log.contains("INFO source input: counting up to 3"), "{log}");

    program.write(Thadam::CONFIG, program.read(Thadam::CONFIG).replace("up_to: 3", "up_to: 5"));
    let quiet = program.exec(&["run", Thadam::CONFIG, "--log-level", "warn"]).expect_code(0);
    assert!(!quiet.stderr.contains("counting"), "{}", quiet.stderr);
    assert_eq!(spooled_numbers(&program), [1, 2, 3, 4, 5]);
}

#[test]
fn a_plugins_command_runs_and_is_in_the_help_and_the_completions() {
    let program = counter();
    let shown = stdout(&program, &["folders", Thadam::CONFIG]);
    assert_eq!(shown, format!("SINK    FOLDER\noutbox  {}\n", program.path("outbox").display()));

    let help = stdout(&program, &["--help"]);
    assert!(help.contains("Show the folder of each spool sink"), "{help}");
    assert!(!help.contains("modbee"), "{help}");
    assert!(stdout(&program, &["completions", "bash"]).contains("folders"));
}

#[test]
fn a_plugins_command_reports_a_bad_config_as_the_others_do() {
    let program = counter();
    program.write(Thadam::CONFIG, "version: [");
    let [own, built_in] = ["folders", "validate"]
        .map(|command| program.exec(&[command, Thadam::CONFIG]).expect_code(2).stderr);
    assert_eq!(own, built_in);
}
