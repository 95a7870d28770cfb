//! The types with which a program builds a job. Each method adds stages to its plan.

mod job;
mod outputs;
mod reshape;
mod stream;
mod table;

use std::cell::RefCell;
use std::rc::Rc;

pub use job::{Job, JobOutput};
pub use reshape::Shape;
pub use stream::{Folded, KeyedStream, Processed, Stream};
pub use table::{Applied, Table};

type Shared = Rc<RefCell<crate::plan::Plan>>;
