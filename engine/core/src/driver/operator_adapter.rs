//! Adapters that give keyed operators and batch operators one interface, so that both can use the same keyed state.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BatchOperator, Context, KeyedOperator, Result, StoredState, Timestamp};

/// The methods that [`KeyedOperator`] and [`BatchOperator`] have in common. They are documented there.
pub(crate) trait OperatorAdapter {
    type Out;
    type State: Default + Serialize + DeserializeOwned;
    const STATE_VERSION: u32;

    fn on_timer(&self, state: &mut Self::State, time: Timestamp, cx: &mut Context<'_, Self::Out>);
    fn on_end(&self, state: &mut Self::State, cx: &mut Context<'_, Self::Out>);
    fn earliest_output(&self, state: &Self::State) -> Option<Timestamp>;
    fn oldest_undecided(&self, state: &Self::State) -> Option<u64>;
    fn is_open_at(&self, state: &Self::State, time: Timestamp) -> bool;
    fn memory(&self, state: &Self::State) -> usize;
    fn on_restore(&self, state: &mut Self::State);
    fn migrate(&self, stored: StoredState<'_>) -> Result<Self::State>;
}

/// The adapter for a [`KeyedOperator`].
pub(super) struct KeyedAdapter<O>(pub Arc<O>);

/// The adapter for a [`BatchOperator`].
pub(super) struct BatchAdapter<O>(pub Arc<O>);

/// Implements [`OperatorAdapter`] by forwarding to the operator. `oldest_undecided` and `is_open_at` are passed as
/// functions, because only batch operators have those methods.
macro_rules! impl_operator_adapter {
    ($wrapper:ident, $operator:ident, $oldest_undecided:expr, $is_open_at:expr) => {
        impl<O: $operator> OperatorAdapter for $wrapper<O> {
            type Out = O::Out;
            type State = O::State;
            const STATE_VERSION: u32 = O::STATE_VERSION;

            fn on_timer(&self, state: &mut O::State, time: Timestamp, cx: &mut Context<'_, O::Out>) {
                self.0.on_timer(state, time, cx);
            }

            fn on_end(&self, state: &mut O::State, cx: &mut Context<'_, O::Out>) {
                self.0.on_end(state, cx);
            }

            fn earliest_output(&self, state: &O::State) -> Option<Timestamp> {
                self.0.earliest_output(state)
            }

            fn oldest_undecided(&self, state: &O::State) -> Option<u64> {
                $oldest_undecided(&*self.0, state)
            }

            fn is_open_at(&self, state: &O::State, time: Timestamp) -> bool {
                $is_open_at(&*self.0, state, time)
            }

            fn memory(&self, state: &O::State) -> usize {
                self.0.memory(state)
            }

            fn on_restore(&self, state: &mut O::State) {
                self.0.on_restore(state);
            }

            fn migrate(&self, stored: StoredState<'_>) -> Result<O::State> {
                self.0.migrate(stored)
            }
        }
    };
}

impl_operator_adapter!(KeyedAdapter, KeyedOperator, |_, _| None, |_, _, _| false);
impl_operator_adapter!(BatchAdapter, BatchOperator, O::oldest_undecided, O::is_open_at);
