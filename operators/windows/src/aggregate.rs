//! Windows over typed records.

use desilt_core::{Context, Key, KeyedOperator, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Window;
use crate::panes::{Combine, Panes};

/// A result that is computed a record at a time, so that a window keeps no records.
///
/// ```
/// use std::time::Duration;
///
/// use desilt_core::{Harness, Timestamp};
/// use desilt_windows::{Aggregate, Window};
///
/// struct Litres;
///
/// impl Aggregate for Litres {
///     type In = f64;
///     type State = f64;
///     type Out = f64;
///
///     fn add(&self, sum: &mut f64, litres: f64) {
///         *sum += litres;
///     }
///     fn merge(&self, sum: &mut f64, later: &f64) {
///         *sum += later;
///     }
///     fn finish(&self, sum: &f64) -> f64 {
///         *sum
///     }
/// }
///
/// let mut harness = Harness::new(Window::tumbling(Duration::from_secs(60))?.aggregate(Litres));
/// for (second, litres) in [(0, 1.0), (59, 2.0), (60, 4.0)] {
///     harness.push("pump", Timestamp::from_secs(second), litres);
/// }
/// harness.finish()?;
/// assert_eq!(Vec::from_iter(harness.outputs().iter().map(|window| window.value)), [3.0, 4.0]);
/// # Ok::<(), desilt_core::Error>(())
/// ```
pub trait Aggregate: Send + Sync + 'static {
    /// The records.
    type In: Serialize + DeserializeOwned + Send + 'static;
    /// What is remembered of some of them. Its default stands for none.
    type State: Default + Clone + Serialize + DeserializeOwned + 'static;
    /// The result.
    type Out: 'static;

    /// Takes in the next record.
    fn add(&self, state: &mut Self::State, record: Self::In);

    /// Takes in the records of a later stretch of time.
    fn merge(&self, state: &mut Self::State, later: &Self::State);

    /// The result of the records taken in.
    fn finish(&self, state: &Self::State) -> Self::Out;
}

/// The result of one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<T> {
    /// Whose window it is.
    pub key: Key,
    /// Its start.
    #[serde(rename = "window_start")]
    pub start: Timestamp,
    /// Its end.
    #[serde(rename = "window_end")]
    pub end: Timestamp,
    /// Its aggregate.
    pub value: T,
}

/// The operator that [`Window::aggregate`] makes.
#[derive(Clone, Debug)]
pub struct Aggregating<A> {
    pub(crate) window: Window,
    pub(crate) aggregate: A,
}

impl<A: Aggregate> Combine for Aggregating<A> {
    type State = A::State;
    type Value = A::Out;

    fn window(&self) -> Window {
        self.window
    }

    fn merge(&self, state: &mut A::State, later: &A::State) {
        self.aggregate.merge(state, later);
    }

    fn finish(&self, state: &A::State) -> A::Out {
        self.aggregate.finish(state)
    }
}

impl<A: Aggregate> KeyedOperator for Aggregating<A> {
    type In = A::In;
    type Out = Windowed<A::Out>;
    type State = Panes<A::State>;

    fn on_event(&self, panes: &mut Self::State, record: A::In, cx: &mut Context<'_, Self::Out>) {
        panes.take(self, cx, |state| self.aggregate.add(state, record));
    }

    fn on_timer(&self, panes: &mut Self::State, _: Timestamp, cx: &mut Context<'_, Self::Out>) {
        panes.on_timer(self, cx);
    }

    fn on_end(&self, panes: &mut Self::State, cx: &mut Context<'_, Self::Out>) {
        panes.on_end(self, cx);
    }

    fn memory(&self, panes: &Self::State) -> usize {
        panes.len() * size_of::<(i128, A::State)>()
    }
}
