//! The suite that every sink passes.

use std::cell::Cell;
use std::net::SocketAddr;

use conformance::suite::{Flaw, Outage, Result, Suite, Target};
use conformance::{Authority, Direction, Postgres, Relay, Scratch, json};
use thadam_core::plugin::Registry;

use crate::pgbouncer::PgBouncer;
use crate::support::{PASSWORD, registry, secure};

/// An empty table, to which the sink adds its other columns.
struct Table<'a> {
    server: &'a Postgres,
    name: String,
    relay: Relay,
    login: &'a str,
    folder: &'a Scratch,
}

impl Target for Table<'_> {
    fn registry(&self) -> Registry {
        registry()
    }

    fn sink(&self) -> String {
        let Self { name, relay, login, .. } = self;
        let url = format!("postgres://thadam@{}/thadam", relay.address());
        format!("kind: postgres, config: {{ url: '{url}', table: {name}, {login} }}")
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        // Until the sink has opened, the table lacks columns.
        if self.server.count(&self.name) == 0 {
            return Vec::new();
        }
        let sql = format!(
            r#"SELECT json_build_object('_event_id', replace(_event_id::text, '-', ''),
                 '_ingest_time', to_char(_ingest_time, 'YYYY-MM-DD"T"HH24:MI:SS.US"000Z"'),
                 '_event_time', _event_time, '_quality_status', _quality_status, 'robot', robot,
                 'record', record) FROM {} ORDER BY arrival"#,
            self.name
        );
        let envelope = |line| {
            let mut row = json(line).as_object().unwrap().clone();
            for (key, value) in row.remove("record").unwrap().as_object().unwrap() {
                row.entry(key).or_insert_with(|| value.clone());
            }
            serde_json::to_vec(&row).unwrap()
        };
        self.server.query(&sql).lines().map(envelope).collect()
    }

    fn keeps_nanoseconds(&self) -> bool {
        false
    }

    fn flaw(&self) -> Flaw {
        Flaw::Robot("forbidden")
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match outage {
            Outage::Down => self.relay.cut(),
            Outage::Silent => self.relay.withhold(Direction::ToClient),
            Outage::CutAfter(bytes) => self.relay.cut_after(bytes),
            Outage::Fatal => drop(self.folder.write("password", "wrong")),
        }
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        self.folder.write("password", PASSWORD);
        Ok(self.relay.restore()?)
    }
}

fn run_suite(server: &Postgres, address: SocketAddr, login: &str, folder: &Scratch) {
    let tables = Cell::new(0);
    Suite::new(|| {
        let name = format!("imu_{}", tables.replace(tables.get() + 1));
        // The suite's text has a NUL, which `json` takes and `jsonb` does not.
        server.query(&format!(
            "CREATE TABLE {name} (arrival serial, _event_id uuid UNIQUE, record json,
                                  robot text CHECK (robot <> 'forbidden'))"
        ));
        Table { server, name, relay: Relay::start(address).unwrap(), login, folder }
    })
    .run();
}

#[test]
#[ignore = "needs postgresql"]
fn the_sink_conforms_with_tls_and_scram() {
    let (mut server, folder) = (Postgres::start(), Scratch::default());
    let login = secure(&mut server, &Authority::default(), &folder);
    run_suite(&server, server.address(), &login, &folder);
}

#[test]
#[ignore = "needs postgresql and pgbouncer"]
fn the_sink_conforms_through_pgbouncer_in_transaction_mode() {
    let (mut server, folder) = (Postgres::start(), Scratch::default());
    let login = secure(&mut server, &Authority::default(), &folder);
    let pooler = PgBouncer::start(&server, &folder);
    run_suite(&server, pooler.address(), &login, &folder);
}
