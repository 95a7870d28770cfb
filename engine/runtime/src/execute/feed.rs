//! Reads each source on a thread of its own, a chunk for each worker at a time.

use std::sync::mpsc::{self, Receiver};
use std::thread;

use desilt_core::{Error, Result};
use desilt_io::Chunks;

use crate::checkpoint::Bookmark;
use crate::stages::Numbered;

/// A source's share of a round.
#[derive(Default)]
pub(super) struct Load {
    pub chunks: Vec<Numbered>,
    /// Where the source stands after it.
    pub bookmark: Bookmark,
    pub stored_bytes: u64,
    pub ended: bool,
}

pub(super) struct Feed {
    loads: Receiver<Result<Load>>,
    next: Option<Load>,
}

impl Feed {
    /// Starts reading. The calling thread is unparked for each load.
    pub fn start(mut source: Box<dyn Chunks>, mut next_chunk: u64, workers: usize) -> Result<Self> {
        let ((sender, loads), taker) = (mpsc::sync_channel(1), thread::current());
        let mut read = move || {
            let mut load = Load::default();
            while load.chunks.len() < workers && !load.ended {
                let chunk = source.next()?;
                load.ended = chunk.is_none();
                load.chunks.extend(chunk.map(|chunk| Numbered { index: next_chunk, chunk, rows: 0 }));
                next_chunk += u64::from(!load.ended);
            }
            load.bookmark = Bookmark { position: source.position()?.into(), next_chunk };
            Ok(Load { stored_bytes: source.stored_bytes(), ..load })
        };
        let reader = thread::Builder::new().name("reader".into()).spawn(move || {
            let mut more = true;
            while more {
                let load: Result<Load> = read();
                more = load.as_ref().is_ok_and(|load| !load.ended) & sender.send(load).is_ok();
                taker.unpark();
            }
        });
        reader.map_err(|cause| Error::input(format!("cannot start a thread to read the input: {cause}")))?;
        Ok(Self { loads, next: None })
    }

    /// A load of every feed, if each has one. A source that has ended has an empty one.
    pub fn take_all(feeds: &mut [Self]) -> Result<Option<Vec<Load>>> {
        for feed in feeds.iter_mut().filter(|feed| feed.next.is_none()) {
            feed.next = feed.loads.try_recv().ok().transpose()?;
        }
        let ready = feeds.iter().all(|feed| feed.next.is_some());
        Ok(ready.then(|| feeds.iter_mut().filter_map(Self::take).collect()))
    }

    fn take(&mut self) -> Option<Load> {
        let load = self.next.take()?;
        self.next = load.ended.then(|| Load { chunks: Vec::new(), bookmark: load.bookmark.clone(), ..load });
        Some(load)
    }
}
