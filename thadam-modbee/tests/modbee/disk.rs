//! The table's files on the simulated disk: power cuts, failed writes and failed reads.

use std::io::{self, Read};

use conformance::Scratch;
use fastrand::Rng;
use thadam_core::batch::Batch;
use thadam_modbee::{Store, Table, TableFiles};
use thadam_wal::sim::SimDisk;

use crate::broker_model::BrokerModel;
use crate::support::{TestSink, connected, disconnected};

const NAME: &str = "clients.json";
const JOURNAL: &str = "clients.json.journal";

fn files(disk: &SimDisk) -> TableFiles {
    TableFiles::in_dir(disk.dir().join("tables"), NAME)
}

fn table(disk: &SimDisk) -> Table {
    files(disk).read().unwrap().unwrap_or_default()
}

/// A history in batches, and the table before the first and after each.
struct History {
    batches: Vec<Batch>,
    tables: Vec<Table>,
}

impl History {
    fn new(seed: u64) -> Self {
        let (sink, mut broker) = (TestSink::new(&Scratch::default()), BrokerModel::new(seed));
        let mut batches = sink.batches_of_one_run((0..16).map(|_| broker.steps(20)));
        let mut store = Store::open(files(&SimDisk::new(seed))).unwrap();
        let mut tables = vec![Table::default()];
        for batch in &mut batches {
            store.apply(batch).unwrap();
            tables.push(store.table().clone());
        }
        Self { batches, tables }
    }

    /// Delivers the batches from `first` on as the runtime does, each again until it succeeds.
    /// Returns how many operations the disk had seen as each was acknowledged.
    fn deliver(&mut self, disk: &SimDisk, first: usize, random: &mut Rng) -> Vec<u64> {
        let mut store = None;
        let mut acknowledged = Vec::new();
        for batch in &mut self.batches[first..] {
            while save(&mut store, disk, batch, random).is_err() {}
            acknowledged.push(disk.operations());
            store.take_if(|_| random.u8(..8) == 0);
        }
        acknowledged
    }
}

fn save(
    slot: &mut Option<Store>,
    disk: &SimDisk,
    batch: &mut Batch,
    random: &mut Rng,
) -> io::Result<()> {
    let mut store = slot.take().map_or_else(|| Store::open(files(disk)), Ok)?;
    store.apply(batch)?;
    if random.u8(..3) == 0 {
        store.rewrite()?;
    } else {
        store.append()?;
    }
    *slot = Some(store);
    Ok(())
}

fn cut_the_power_before_every_operation(seed: u64, fail_one_in: u32) {
    let (disk, mut random) = (SimDisk::new(seed), Rng::with_seed(seed));
    let mut history = History::new(seed);
    disk.fail_one_in(fail_one_in);
    let acknowledged = history.deliver(&disk, 0, &mut random);

    for operation in 0..=disk.operations() {
        let done = acknowledged.partition_point(|at| *at <= operation);
        let context = format!("seed {seed}, operation {operation}, {done} batches acknowledged");
        let killed = disk.before(operation);
        for _ in 0..4 {
            let found = table(&killed.power_cut());
            let is_allowed = history.tables[done..].iter().take(2).any(|table| *table == found);
            assert!(is_allowed, "{context}: {found:#?}");
        }
        if random.u8(..8) == 0 {
            // The cursor may lag behind what was acknowledged.
            let restarted = if random.bool() { killed.power_cut() } else { killed };
            history.deliver(&restarted, done.saturating_sub(2), &mut random);
            assert_eq!(Some(&table(&restarted.power_cut())), history.tables.last(), "{context}");
        }
    }
}

#[test]
fn a_power_cut_keeps_every_acknowledged_batch_and_no_part_of_another() {
    (0..4).for_each(|seed| cut_the_power_before_every_operation(seed, 0));
}

#[test]
fn a_power_cut_after_failed_writes_and_syncs_keeps_every_acknowledged_batch() {
    (4..7).for_each(|seed| cut_the_power_before_every_operation(seed, 14));
}

/// A client `a` in the file, and `b`, `c` and `d` in a line of the journal each.
fn four_clients() -> SimDisk {
    let (disk, sink) = (SimDisk::new(0), TestSink::new(&Scratch::default()));
    let mut store = Store::open(files(&disk)).unwrap();
    for client in ["a", "b", "c", "d"] {
        store.apply(&mut sink.batch(&[connected(client, 0, false)])).unwrap();
        store.append().unwrap();
    }
    disk
}

fn ids(table: &Table) -> Vec<&str> {
    table.clients.keys().map(|id| &**id).collect()
}

#[test]
fn a_read_that_fails_is_an_error_and_changes_nothing() {
    for name in [NAME, JOURNAL] {
        let disk = four_clients();
        disk.spoil_sector(&disk.dir().path().join("tables").join(name), 0).unwrap();
        let operations = disk.operations();

        for error in [files(&disk).read().unwrap_err(), Store::open(files(&disk)).err().unwrap()] {
            assert_eq!(error.raw_os_error(), Some(5), "{name}: {error}");
        }
        assert_eq!(disk.operations(), operations, "{name}");
    }
}

#[test]
fn damage_within_the_journal_starts_the_table_over_from_what_follows_it() {
    let disk = four_clients();
    let mut journal = String::new();
    let file = disk.dir().join("tables").read_plain(JOURNAL).unwrap();
    file.unwrap().read_to_string(&mut journal).unwrap();
    assert_eq!(ids(&table(&disk)), ["a", "b", "c", "d"]);
    disk.put("tables", JOURNAL, journal.replacen("b-login", "\0\0\0\0\0\0\0", 1).as_bytes())
        .unwrap();

    let store = Store::open(files(&disk)).unwrap();
    assert!(store.had_damage());
    assert_eq!(ids(store.table()), ["c", "d"]);
}

#[test]
fn a_power_cut_cannot_splice_an_old_line_of_the_journal_into_a_new_one() {
    let (disk, sink) = (SimDisk::new(0), TestSink::new(&Scratch::default()));
    // Lines of one shape, so that a mix of their sectors would be valid JSON.
    let round = |reason| {
        sink.batch(&Vec::from_iter((10..30).map(|n| disconnected(&format!("c{n}"), 0, reason))))
    };
    let mut store = Store::open(files(&disk)).unwrap();
    store.rewrite().unwrap();
    store.apply(&mut round(139)).unwrap();
    store.append().unwrap();
    store.rewrite().unwrap();
    store.apply(&mut round(141)).unwrap();
    store.append().unwrap();

    let before_the_sync = disk.before(disk.operations() - 1);
    for _ in 0..200 {
        let found = table(&before_the_sync.power_cut());
        let reason = found.clients["c10"].reason;
        assert!(found.clients.values().all(|client| client.reason == reason), "{found:#?}");
    }
}

#[test]
fn the_journal_of_a_deleted_table_never_reaches_the_new_one() {
    let disk = four_clients();
    disk.dir().join("tables").remove(NAME).unwrap();
    let deleted = disk.operations();
    Store::open(files(&disk)).unwrap().rewrite().unwrap();
    for operation in deleted..=disk.operations() {
        for _ in 0..8 {
            assert_eq!(table(&disk.before(operation).power_cut()), Table::default());
        }
    }
}
