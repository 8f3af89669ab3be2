//! `thadam modbus read`: one address, shown in each type and order.

use std::time::Duration;

use serde_json::{Map, Value, json};
use thadam_plugin::command::{Command, CommandError, Console};
use thadam_plugin::units::Span;

use crate::address::{Block, MOST_REGISTERS, Table};
use crate::client::Client;
use crate::link::{Endpoint, Parity, SerialConfig, default_baud, default_stop_bits};
use crate::protocol::{NoData, Request};
use crate::record::{Order, ValueLayout, ValueType};

const ORDERS: [(&str, Order); 4] =
    [("ABCD", Order::Abcd), ("CDAB", Order::Cdab), ("BADC", Order::Badc), ("DCBA", Order::Dcba)];

const TYPES: [ValueType; 9] = {
    use ValueType::{F32, F64, I16, I32, I64, Str, U16, U32, U64};
    [U16, I16, U32, I32, F32, U64, I64, F64, Str]
};

/// Look at a Modbus device, to find the type and order of its points
#[derive(clap::Args)]
pub struct ModbusCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read one address once, and show it in each type and byte order
    Read(ReadArgs),
}

#[derive(clap::Args)]
struct ReadArgs {
    /// tcp://HOST[:PORT], rtu+tcp://HOST[:PORT], or the path of a serial port
    device: String,
    /// The unit's number on the bus
    #[arg(long, default_value_t = 1)]
    unit: u8,
    /// The 4xxxx kind of number, such as 40001 for the first holding register
    #[arg(long)]
    reference: Option<String>,
    /// With --address, in place of --reference
    #[arg(long)]
    table: Option<Table>,
    /// The number that goes on the wire, from 0
    #[arg(long)]
    address: Option<u16>,
    /// How many registers or bits; if left out, one bit, or as many of four registers as there are
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=MOST_REGISTERS.into()))]
    count: Option<u16>,
    /// How long to wait for the reply
    #[arg(long, default_value = "1s", value_parser = parse_span)]
    timeout: Duration,
    /// Of a serial port
    #[arg(long, default_value_t = default_baud())]
    baud: u32,
    /// Of a serial port
    #[arg(long, default_value = "none")]
    parity: Parity,
    /// Of a serial port
    #[arg(long, default_value_t = default_stop_bits())]
    stop_bits: u8,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn parse_span(text: &str) -> Result<Duration, serde_json::Error> {
    serde_json::from_value(text.into()).map(|Span(duration)| duration)
}

impl Command for ModbusCommand {
    const NAME: &'static str = "modbus";

    fn run(self, console: &mut Console<'_>) -> Result<(), CommandError> {
        let Action::Read(args) = self.action;
        let endpoint = args.endpoint().map_err(CommandError::Usage)?;
        let blocks = args.blocks().map_err(CommandError::Usage)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (block, data) =
            runtime.map_err(CommandError::failed)?.block_on(args.read(endpoint, blocks))?;
        if args.json {
            console.json(&as_json(args.unit, block, &data))
        } else {
            print(args.unit, block, &data, console)
        }
    }
}

impl ReadArgs {
    fn endpoint(&self) -> Result<Endpoint, String> {
        let Self { baud, parity, stop_bits, .. } = *self;
        // What has no slash is more likely a host without its scheme than a path.
        let endpoint = if self.device.contains("://") || !self.device.contains('/') {
            Endpoint::of_url(&self.device)?
        } else {
            let path = self.device.as_str().into();
            Endpoint::of_serial(SerialConfig { path, baud, parity, stop_bits })?
        };
        endpoint.check_unit(self.unit)?;
        Ok(endpoint)
    }

    /// What to ask for in turn, until the unit has it.
    fn blocks(&self) -> Result<Vec<Block>, String> {
        let first = Block::locate(self.reference.as_deref(), self.table, self.address)?;
        let counts = match self.count {
            Some(count) => vec![count],
            None if first.table.holds_bits() => vec![1],
            None => vec![4, 2, 1],
        };
        let blocks = Vec::from_iter(counts.into_iter().filter_map(|it| first.with_count(it)));
        if blocks.is_empty() {
            return Err("--count runs beyond the table's last address".to_owned());
        }
        Ok(blocks)
    }

    async fn read(
        &self,
        endpoint: Endpoint,
        blocks: Vec<Block>,
    ) -> Result<(Block, Vec<u8>), CommandError> {
        let (unit, place) = (self.unit, endpoint.to_string());
        let mut client = Client::new(endpoint, self.timeout, Duration::ZERO);
        let mut failure = NoData::Timeout;
        for block in blocks {
            match client.read(Request { unit, block }).await.map_err(CommandError::failed)? {
                Ok(data) => return Ok((block, data.to_vec())),
                Err(cause) => failure = cause,
            }
            if !failure.blames_addresses() {
                break;
            }
        }
        let advice = match failure.is_silence() {
            true => "check --unit, the wiring, the baud and parity, and tcp:// against rtu+tcp://",
            false => "try the other table, and the address before: manuals count from 0 or from 1",
        };
        Err(CommandError::failed(format!("unit {unit} at {place}: {failure}; {advice}")))
    }
}

/// Each register, or each bit as 0 or 1.
fn raw_values(block: Block, data: &[u8]) -> Vec<u16> {
    let value = |index: usize| match block.table.holds_bits() {
        true => u16::from(data[index / 8] >> (index % 8) & 1),
        false => u16::from_be_bytes([data[2 * index], data[2 * index + 1]]),
    };
    (0..block.count.into()).map(value).collect()
}

/// Each type that the registers suffice for, with its JSON in each order.
fn readings(block: Block, data: &[u8]) -> impl Iterator<Item = (String, [String; 4])> {
    TYPES.into_iter().filter(move |_| !block.table.holds_bits()).filter_map(move |value_type| {
        let registers = match value_type {
            ValueType::Str => data,
            _ => data.get(..2 * usize::from(value_type.registers()))?,
        };
        let texts = ORDERS.map(|(_, order)| {
            let mut json = Vec::new();
            let written = ValueLayout { value_type, order, bit: None }.write(registers, &mut json);
            written.and_then(|()| String::from_utf8(json).ok()).unwrap_or_else(|| "null".to_owned())
        });
        Some((value_type.field_type().to_string(), texts))
    })
}

fn as_json(unit: u8, block: Block, data: &[u8]) -> Value {
    let mut object = json!({
        "unit": unit, "reference": block.reference(), "table": block.table.name(),
        "address": block.address, "values": raw_values(block, data),
    });
    for (name, texts) in readings(block, data) {
        let values = texts.map(|text| text.parse::<Value>().unwrap_or_default());
        let orders = ORDERS.map(|(order, _)| order.to_owned());
        object[name] = Map::from_iter(orders.into_iter().zip(values)).into();
    }
    object
}

fn print(
    unit: u8,
    block: Block,
    data: &[u8],
    console: &mut Console<'_>,
) -> Result<(), CommandError> {
    console.line(format!("Unit {unit}, table {}", block.table.name()))?;
    let rows = (block.address..=u16::MAX).zip(raw_values(block, data)).map(|(address, value)| {
        ([Block { address, ..block }.reference(), address.to_string()], value)
    });
    if block.table.holds_bits() {
        let rows =
            rows.map(|([reference, address], bit)| [reference, address, (bit == 1).to_string()]);
        return console.table(["REFERENCE", "ADDRESS", "VALUE"], rows);
    }
    let rows = rows.map(|([reference, address], value)| {
        [reference, address, format!("{value:04X}"), format!("{value:016b}")]
    });
    console.table(["REFERENCE", "ADDRESS", "HEX", "BITS 15 TO 0"], rows)?;
    console.line("")?;
    let [first, second, third, fourth] = ORDERS.map(|(name, _)| name);
    let rows = readings(block, data).map(|(name, [a, b, c, d])| [name, a, b, c, d]);
    console.table(["TYPE", first, second, third, fourth], rows)
}
