//! An input's rows, and what a batch operator makes of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use desilt_core::driver::{Order, Wanted};
use desilt_core::{BatchOperator, Key, Result, Schema, SideOutput, TimeStyle};
use desilt_io::{Description, Destination, Dialect, Layout, Packing, Parser, REPAIRS_HEADER, Sample, Splicer};
use serde::de::DeserializeOwned;

use super::{KeyedStream, Processed, Shared, Stream};
use crate::plan::{Edge, Port, Reader};
use crate::stages::operate::{Operate, Sides};
use crate::stages::read::{Parse, Reading, SettleColumns, SettleRecords};
use crate::stages::splice::{Patched, Splice};
use crate::stages::write::Target;

/// The rows of an input, not yet parsed. Read them as [records](Self::records) of your own type, or
/// [apply](Self::apply) a batch operator to their columns.
#[must_use]
pub struct Table {
    plan: Shared,
    port: Port,
    source: usize,
    layout: Arc<Layout>,
    description: Arc<Description>,
    sample: OnceLock<Sample>,
}

impl Table {
    pub(super) fn new(plan: &Shared, source: usize, description: Description) -> Self {
        let (layout, description) = (Arc::new(description.layout.clone()), Arc::new(description));
        Self { plan: plan.clone(), port: Port::Source(source), source, layout, description, sample: OnceLock::new() }
    }

    /// The names of its columns.
    pub fn schema(&self) -> &Schema {
        &self.layout.schema
    }

    /// The columns of `--key`.
    pub fn key_columns(&self) -> &[usize] {
        &self.layout.key
    }

    /// The columns of `--time`. Without any, row n is at n ns.
    pub fn time_columns(&self) -> &[usize] {
        &self.layout.time
    }

    /// How it writes its times.
    pub fn time_style(&self) -> TimeStyle {
        self.layout.time_style()
    }

    /// The bytes of `--memory`, which an operator may want to hold one key's state to.
    pub fn memory_budget(&self) -> u64 {
        self.plan.borrow().memory
    }

    /// The same rows with another key, or with none.
    ///
    /// # Panics
    /// If it has no such column.
    pub fn with_key(mut self, columns: &[usize]) -> Self {
        assert!(columns.iter().all(|&column| column < self.schema().names().len()), "no such column among {columns:?}");
        Arc::make_mut(&mut self.layout).key = columns.to_vec();
        self
    }

    /// Finds a column. In JSON Lines, a member that the first rows lack becomes a column, since later ones may have it.
    pub fn find_column(&mut self, name: &str) -> Result<usize> {
        let found = self.schema().find(name);
        if found.is_ok() || self.layout.dialect != Dialect::JsonLines {
            return found;
        }
        let column = Arc::make_mut(&mut self.layout).add_member(name);
        (Arc::make_mut(&mut self.description).layout, self.sample) = (Layout::clone(&self.layout), OnceLock::new());
        Ok(column)
    }

    /// Its first rows.
    pub fn sample(&self) -> &Sample {
        self.sample.get_or_init(|| self.description.sample())
    }

    /// Reads each row as a `T`, whose fields are found among the columns by name. A field that is an `Option` may be
    /// missing; a row that is no `T` is set aside.
    pub fn records<T: DeserializeOwned + Send + 'static>(self) -> Stream<T> {
        let (parsed, reading) = self.parse(Wanted::default(), Parse::<T>::records);
        let plan = &mut *self.plan.borrow_mut();
        let name = format!("reader {}", reading.reader + 1);
        let settle = plan.add(name, parsed, 2, move |_| SettleRecords::<T>::new(reading.clone()));
        plan.readers.push(self.reader(Wanted::default(), Port::of(settle, 1)));
        Stream::new(&self.plan, Port::of(settle, 0), Order::Arrival)
    }

    /// Reads [records](Self::records), and gives each a key.
    pub fn key_by<T, K>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<T>
    where
        T: DeserializeOwned + Send + 'static,
        K: Into<Key>,
    {
        self.records().key_by(key)
    }

    /// Runs a batch operator on the rows of each `--key`. A checkpoint stores its state under `name`.
    pub fn apply<O: BatchOperator<Out: Send>>(self, name: &str, operator: O) -> Applied<O::Out> {
        let (wanted, operator, sides) = (Wanted::from(operator.needs()), Arc::new(operator), Sides::new());
        let (parsed, reading) = self.parse(wanted.clone(), Parse::columns);
        let mut plan = self.plan.borrow_mut();
        let (reader, count, own_sides) = (reading.reader, wanted.numbers.len(), sides.clone());
        let settle =
            plan.add(format!("reader {}", reader + 1), parsed, 3, move |_| Ok(SettleColumns::new(reading.clone())));
        let (name, inputs) =
            (plan.name_operator(name), [Edge::Exchange(Port::of(settle, 0)), Edge::Local(Port::of(settle, 1))]);
        let operate = plan
            .add(&name, inputs, 2, move |_| Ok(Operate::new(Arc::clone(&operator), own_sides.clone(), reader, count)));
        let splicing =
            Splicing { layout: Arc::clone(&self.layout), columns: wanted.numbers.clone(), keep_raw: Arc::default() };
        let (own, inputs) =
            (splicing.clone(), [Edge::Local(Port::of(settle, 2)), Edge::Exchange(Port::of(operate, 1))]);
        let splice = plan.add(format!("the rows held for {name}"), inputs, 4, move |_| {
            Ok(Splice::new(own.splicer()?, own.parser()?))
        });
        let order = if wanted.clock_per_key { Order::Input } else { Order::Output };
        plan.readers.push(self.reader(wanted, Port::of(splice, 2)));
        drop(plan);
        let processed = Processed::new(&self.plan, operate, order, sides);
        Applied { table: Self { port: Port::of(splice, 0), ..self }, splice, splicing, processed }
    }

    /// Adds the stage that parses, and returns the edges from it.
    fn parse<T: Send + 'static>(
        &self,
        wanted: Wanted,
        stage: fn(Parser, &Layout) -> Result<Parse<T>>,
    ) -> ([Edge; 2], Reading) {
        let (mut plan, layout) = (self.plan.borrow_mut(), Arc::clone(&self.layout));
        let reading = Reading {
            source: self.source,
            reader: plan.readers.len(),
            layout: Arc::clone(&layout),
            first: self.port == Port::Source(self.source),
            clock_per_key: wanted.clock_per_key,
        };
        let make = move |_| stage(Parser::new(Arc::clone(&layout), wanted.clone())?, &layout);
        let parse = plan.add("parse", [Edge::Local(self.port)], 2, make);
        ([Edge::Local(Port::of(parse, 0)), Edge::Exchange(Port::of(parse, 1))], reading)
    }

    fn reader(&self, wanted: Wanted, rejects: Port) -> Reader {
        Reader { source: self.source, layout: Arc::clone(&self.layout), wanted, rejects }
    }
}

/// The makings of a splicer, which the job may still change after its stage is in the plan.
#[derive(Clone)]
struct Splicing {
    layout: Arc<Layout>,
    columns: Vec<usize>,
    keep_raw: Arc<AtomicBool>,
}

impl Splicing {
    fn parser(&self) -> Result<Parser> {
        Parser::new(Arc::clone(&self.layout), Wanted { numbers: self.columns.clone(), ..Wanted::default() })
    }

    fn splicer(&self) -> Result<Splicer> {
        Splicer::new(Arc::clone(&self.layout), self.columns.clone(), self.keep_raw.load(Ordering::Relaxed))
    }
}

/// The results of a batch operator: its records, and its table with its patches in it. Each can be taken once.
#[must_use]
pub struct Applied<Out> {
    table: Table,
    splice: usize,
    splicing: Splicing,
    processed: Processed<Out>,
}

impl<Out: Send + 'static> Applied<Out> {
    /// The records that the operator emits: by time and key, or by row if each key has a clock of its own.
    pub fn outputs(&self) -> Stream<Out> {
        self.processed.outputs()
    }

    /// The records of one of its side outputs.
    pub fn side<T: Send + 'static>(&self, side: &SideOutput<T>) -> Stream<T> {
        self.processed.side(side)
    }

    /// Lists its patches as CSV: `row,key,time,column,raw,repaired,reason`.
    pub fn write_patches(&self, output: &str) {
        self.table.plan.borrow_mut().write_list(&[Port::of(self.splice, 1)], output, REPAIRS_HEADER);
    }

    /// Its number columns as they came, a chunk at a time, with its patches.
    #[doc(hidden)]
    pub fn patched(&self) -> Stream<Patched> {
        Stream::new(&self.table.plan, Port::of(self.splice, 3), Order::Input)
    }

    /// The patched table, for another operator to read.
    pub fn table(self) -> Table {
        self.table
    }

    /// Writes the input again, byte for byte but for the patched cells.
    pub fn write_table(self, output: &str) {
        let (destination, layout, mut plan) =
            (Destination::new(output), &self.table.layout, self.table.plan.borrow_mut());
        let extension = match layout.dialect {
            Dialect::JsonLines => "jsonl",
            Dialect::Delimited(b'\t') => "tsv",
            Dialect::Delimited(_) => "csv",
        };
        let packing = Packing::new(&destination).encoded_like(layout);
        match self.splicing.splicer() {
            Ok(splicer) => {
                plan.write_chunks(&[self.table.port], Target { destination, extension, head: splicer.head(), packing })
            }
            Err(mistake) => plan.refuse(mistake),
        }
    }

    /// As [`write_table`](Self::write_table), with a column `NAME_raw` added for each of the operator's number columns.
    pub fn write_table_with_raw(self, output: &str) {
        self.splicing.keep_raw.store(true, Ordering::Relaxed);
        self.write_table(output);
    }
}
