//! `desilt generate supermarket`: the RFID reads of a shop, and the sales and thefts behind them.
//!
//! Each item's day is planned first, as a few [`Sweep`](reads::Sweep)s of antennas. The reads are then drawn from those in time
//! order, so memory follows the items, however long the shop stays open.

mod plan;
mod reads;
mod settings;
mod shop;

use std::io::{self, Write};

use self::plan::Plan;
use self::reads::Reads;
pub(super) use self::settings::Settings;
use super::BLOCK_BYTES;
use super::random::Random;

/// Writes the reads to `out` in order of arrival, and each sale and theft to `truth` in order of time.
pub(super) fn write(
    settings: &Settings,
    seed: u64,
    out: &mut dyn Write,
    truth: Option<&mut dyn Write>,
) -> io::Result<()> {
    let mut random = Random::new(seed);
    let plan = Plan::new(settings, &mut random);

    if let Some(truth) = truth {
        write_csv(truth, "key,outcome,time", &plan.exits, |line, exit| {
            exit.tag.push(line);
            line.extend_from_slice(if exit.paid { b",sale," } else { b",theft," });
            exit.time.push(line);
        })?;
    }
    write_csv(out, "time,RID,OID", Reads::new(settings, plan, random), |line, read| {
        read.time.push(line);
        line.push(b',');
        read.reader.push(line);
        line.push(b',');
        read.tag.push(line);
    })
}

fn write_csv<Row>(
    out: &mut dyn Write,
    header: &str,
    rows: impl IntoIterator<Item = Row>,
    push_cells: impl Fn(&mut Vec<u8>, Row),
) -> io::Result<()> {
    let mut block = format!("{header}\n").into_bytes();
    for row in rows {
        push_cells(&mut block, row);
        block.push(b'\n');
        if block.len() >= BLOCK_BYTES {
            out.write_all(&block)?;
            block.clear();
        }
    }
    out.write_all(&block)
}

#[cfg(test)]
mod tests;
