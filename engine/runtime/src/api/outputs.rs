//! The stages at the end of a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use desilt_core::driver::Order;
use desilt_io::{Destination, Format, Layout, Packing, REJECTS_HEADER};
use serde::Serialize;

use crate::Options;
use crate::plan::{Edge, Plan, Port};
use crate::stages::Stateless;
use crate::stages::gather::{self, Gather};
use crate::stages::ledger::Ledger;
use crate::stages::write::{self, Target, Write};

impl Plan {
    /// Writes the chunks that come out of `ports`.
    pub(super) fn write_chunks(&mut self, ports: &[Port], target: Target) {
        let (packing, parts) = (target.packing, target.destination.is_parts());
        let inputs: Vec<Edge> = ports.iter().copied().map(Edge::Local).collect();
        let pack =
            self.add("pack", inputs, 1, move |_| Ok(Stateless(move |turn: &mut _| write::pack(turn, packing, parts))));
        self.write_blocks(Port::of(pack, 0), target);
    }

    /// Writes a CSV list that desilt makes.
    pub(super) fn write_list(&mut self, ports: &[Port], output: &str, header: &str) {
        let destination = Destination::new(output);
        self.write_chunks(
            ports,
            Target { packing: Packing::new(&destination), destination, extension: "csv", head: header.into() },
        );
    }

    /// Writes records in the format that the output's name asks for; else as CSV if there are `columns`, else as JSON.
    pub(super) fn write_records<T: Serialize + 'static>(
        &mut self,
        port: Port,
        order: Order,
        output: &str,
        columns: Option<Vec<String>>,
    ) {
        let destination = Destination::new(output);
        let (delimiter, extension) = match destination.format().or(columns.as_ref().map(|_| Format::Csv)) {
            Some(Format::Csv) => (Some(b','), "csv"),
            Some(Format::Tsv) => (Some(b'\t'), "tsv"),
            _ => (None, "jsonl"),
        };
        let csv = delimiter.map(|delimiter| (delimiter, columns.unwrap_or_default()));
        let (packing, parts) = (Packing::new(&destination), destination.is_parts());
        let encode = self.add("encode", [Edge::Local(port)], 1, move |_| {
            Ok(Stateless(move |turn: &mut _| gather::encode::<T>(turn, parts)))
        });
        let name = format!("the order of output {}", self.outputs.len() + 1);
        let gather = self.add(name, [Edge::Exchange(Port::of(encode, 0))], 1, move |place| {
            Ok(Gather::new(place.worker, order, csv.clone(), packing))
        });
        self.write_blocks(Port::of(gather, 0), Target { destination, extension, head: Vec::new(), packing });
    }

    fn write_blocks(&mut self, port: Port, target: Target) {
        self.outputs.push(target.destination.clone());
        let name = format!("output {}", self.outputs.len());
        self.add(name, [Edge::Exchange(port)], 0, move |place| Ok(Write::new(target.clone(), place)));
    }

    /// Accounts for the rows that the readers of each source set aside.
    pub(super) fn keep_ledgers(&mut self, options: &Options) {
        let mut by_source: BTreeMap<usize, (Arc<Layout>, Vec<Edge>)> = BTreeMap::new();
        for reader in &self.readers {
            let (_, inputs) =
                by_source.entry(reader.source).or_insert_with(|| (Arc::clone(&reader.layout), Vec::new()));
            inputs.push(Edge::Exchange(reader.rejects));
        }
        let (strict, warn_of_late) = (options.strict, options.lateness.is_none());
        let ledger = |(source, (layout, inputs)): (usize, (Arc<Layout>, Vec<Edge>))| {
            let make = move |_| {
                Ok(Ledger { source, layout: Arc::clone(&layout), strict, warn_of_late, waiting: BTreeMap::new() })
            };
            Port::of(self.add(format!("the rejects of input {}", source + 1), inputs, 1, make), 0)
        };
        let lists: Vec<Port> = by_source.into_iter().map(ledger).collect();
        if let Some(output) = &options.rejects {
            self.write_list(&lists, output, REJECTS_HEADER);
        }
    }
}
