//! Runs a keyed step that is written in Python as a [`KeyedOperator`].
//!
//! The operator calls the step's *runner*, which is in `python/desilt/_step.py`. That calls the user's method, and
//! returns the key's state with a list of *effects*, such as a row to emit or a timer to set.

use std::sync::Arc;

use desilt::tables::{NamedCells, named_cells};
use desilt::{Context, Error, KeyedOperator, Result, ResultColumns, ResultType, Table, Timestamp, Value};
use desilt_expressions::Cell;
use desilt_runtime::host::Host;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

/// Adds a Python step to a job. `set_up` makes its runner from its settings.
pub fn apply(
    name: &str,
    table: Table,
    set_up: &Py<PyAny>,
    settings: &serde_json::Value,
    host: &Arc<Host>,
) -> Result<Table> {
    let (runner, columns) = Python::attach(|py| {
        let runner = set_up.call1(py, (settings.to_string(),))?;
        let columns: Vec<(String, String)> = runner.getattr(py, "columns")?.extract(py)?;
        Ok((runner, columns))
    })
    .map_err(|cause: PyErr| Error::usage(format!("cannot set up {name}: {cause}")))?;

    let columns: Vec<(Vec<String>, ResultType)> = columns
        .into_iter()
        .map(|(name, type_name)| (vec![name], result_type(&type_name)))
        .collect();
    let operator = PythonStep {
        runner,
        types: columns.iter().map(|&(_, result_type)| result_type).collect(),
        host: Arc::clone(host),
    };
    let columns = ResultColumns::<Vec<Cell>>::like(&table)
        .key()
        .event_time()
        .columns(columns, |cells, builders| {
            for (builder, cell) in builders.iter_mut().zip(cells) {
                builder.push(cell.value())?;
            }
            Ok(())
        });
    named_cells(table)?.process(name, operator).into_table(name, columns)
}

/// Returns the type of a column whose values have the Python type of this name.
fn result_type(type_name: &str) -> ResultType {
    match type_name {
        "bool" => ResultType::Truth,
        "int" => ResultType::Integer,
        "float" => ResultType::Number,
        "datetime" => ResultType::Time,
        _ => ResultType::Text,
    }
}

/// The state of one key. A checkpoint holds its pickle.
#[derive(Default)]
enum State {
    #[default]
    New,
    /// The key has had no call since it was restored.
    Pickled(ByteBuf),
    /// The runner's holder of the user's state.
    Held(Py<PyAny>),
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::New => serializer.serialize_bytes(&[]),
            Self::Pickled(pickle) => serializer.serialize_bytes(pickle),
            Self::Held(holder) => {
                let pickle = Python::attach(|py| holder.call_method0(py, "pickled")?.extract::<Vec<u8>>(py));
                serializer.serialize_bytes(&pickle.map_err(serde::ser::Error::custom)?)
            }
        }
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pickle = ByteBuf::deserialize(deserializer)?;
        Ok(if pickle.is_empty() {
            Self::New
        } else {
            Self::Pickled(pickle)
        })
    }
}

struct PythonStep {
    runner: Py<PyAny>,
    /// The type of each value of an emitted row.
    types: Vec<ResultType>,
    host: Arc<Host>,
}

impl PythonStep {
    /// Calls the step's `method` for the context's key, and fails the job if that raises an exception.
    fn call(&self, method: &str, state: &mut State, row: Option<NamedCells>, cx: &mut Context<'_, Vec<Cell>>) {
        // A slow step could take minutes to get through the rows in hand.
        if let Err(error) = self.host.check_cancelled() {
            return cx.fail(error);
        }
        if let Err(cause) = Python::attach(|py| self.try_call(py, method, state, row, cx)) {
            let key = cx.key();
            cx.fail(Error::operator(format!("{method} of key \"{key}\" raised {cause}")));
        }
    }

    fn try_call(
        &self,
        py: Python<'_>,
        method: &str,
        state: &mut State,
        row: Option<NamedCells>,
        cx: &mut Context<'_, Vec<Cell>>,
    ) -> PyResult<()> {
        let stored = match state {
            State::New => py.None(),
            State::Pickled(pickle) => PyBytes::new(py, pickle).into_py_any(py)?,
            State::Held(holder) => holder.clone_ref(py),
        };
        let key: Vec<&str> = cx.key().parts().collect();
        let row = row.map(|row| self.row_to_dict(py, row)).transpose()?;
        let arguments = (method, stored, key, cx.watermark().as_nanos(), row);
        let returned = self.runner.bind(py).call_method1(intern!(py, "call"), arguments)?;
        let (holder, effects): (Bound<'_, PyAny>, Vec<(String, Bound<'_, PyAny>)>) = returned.extract()?;
        *state = State::Held(holder.unbind());

        for (effect, value) in effects {
            match effect.as_str() {
                "emit" => cx.emit(self.cells_of(value.cast()?)?),
                "set_timer" => cx.set_timer(Timestamp::from_nanos(value.extract()?)),
                "cancel_timer" => cx.cancel_timer(Timestamp::from_nanos(value.extract()?)),
                "count" => {
                    let (name, amount): (String, u64) = value.extract()?;
                    cx.count(&name, amount);
                }
                // The only effect left is `clear`.
                _ => cx.clear(),
            }
        }
        Ok(())
    }

    fn row_to_dict<'py>(&self, py: Python<'py>, row: NamedCells) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, cell) in row {
            let value = match cell.value() {
                Value::Missing => py.None(),
                Value::Truth(truth) => truth.into_py_any(py)?,
                Value::Number(number) => number.into_py_any(py)?,
                Value::Long(integer) => integer.into_py_any(py)?,
                Value::Text(text) | Value::Code(text) => text.into_py_any(py)?,
                Value::Time(time) => self
                    .runner
                    .call_method1(py, intern!(py, "to_datetime"), (time.as_nanos(),))?,
            };
            dict.set_item(name, value)?;
        }
        Ok(dict)
    }

    /// Converts the values of an emitted row, which the runner has checked. A time is a count of nanoseconds.
    fn cells_of(&self, values: &Bound<'_, PyTuple>) -> PyResult<Vec<Cell>> {
        let mut cells = Vec::with_capacity(self.types.len());
        for (value, result_type) in values.iter().zip(&self.types) {
            cells.push(match result_type {
                _ if value.is_none() => Cell::default(),
                ResultType::Truth => Value::Truth(value.extract()?).into(),
                ResultType::Integer => Value::Long(value.extract()?).into(),
                ResultType::Number => Value::Number(value.extract()?).into(),
                ResultType::Time => Value::Time(Timestamp::from_nanos(value.extract()?)).into(),
                _ => Value::Text(value.extract()?).into(),
            });
        }
        Ok(cells)
    }
}

impl KeyedOperator for PythonStep {
    type In = NamedCells;
    type Out = Vec<Cell>;
    type State = State;

    fn on_event(&self, state: &mut State, row: NamedCells, cx: &mut Context<'_, Vec<Cell>>) {
        self.call("on_event", state, Some(row), cx);
    }

    fn on_timer(&self, state: &mut State, _: Timestamp, cx: &mut Context<'_, Vec<Cell>>) {
        self.call("on_timer", state, None, cx);
    }

    fn on_end(&self, state: &mut State, cx: &mut Context<'_, Vec<Cell>>) {
        self.call("on_end", state, None, cx);
    }

    fn around_calls(&self, run: &mut (dyn FnMut() + '_)) {
        // Waiting for the GIL can take 5 ms. Python still lets its other threads run while it is in the step's code.
        Python::attach(|_| run());
    }
}
