//! Opens the files of a job's input, and detects how they are written.

use std::collections::HashSet;
use std::sync::Arc;

use desilt_core::{Error, ErrorKind, Result};

use super::chunk::ChunkReader;
use super::description::InputDescription;
use super::file_chunks::FileChunks;
use super::open_file::OpenFile;
use super::read_ahead::{Limits, ReadAhead};
use super::stream::{display_name, read_error};
use crate::options::ReadOptions;
use crate::sniff::{self, DateOrderJudge, TimeGuess};
use crate::syntax::{Dialect, MAX_COLUMNS, RecordKind, json};
use crate::virtual_column::VirtualColumn;

/// An input is a list of files or pipes that have the same columns, and are read as one table.
pub struct Input {
    description: InputDescription,
    paths: Vec<String>,
    options: ReadOptions,
    /// The size of each file, if all of them are regular files.
    sizes: Option<Vec<u64>>,
    /// The first file that has rows. It stays open from detection until a chunk reader takes it.
    first_file: Option<OpenFile>,
    /// The index of that file in `paths`.
    first_index: usize,
    /// The reader of a pipe that has been read ahead, until [`chunks`](Self::chunks) takes it.
    read_ahead: Option<ReadAhead>,
}

/// The part of an input that can be looked at before the job starts.
pub struct Preview<R> {
    /// A reader of that part.
    pub reader: R,
    /// Whether that part is all of the input.
    pub is_whole: bool,
}

impl Input {
    /// Opens the given paths, where `-` is standard input, and detects their layout from the first rows.
    pub fn open(paths: &[String], options: &ReadOptions) -> Result<Self> {
        // Every path is checked, even after one has turned out to have no size.
        let sizes: Vec<Option<u64>> = paths.iter().map(|path| file_size(path)).collect::<Result<_>>()?;
        let sizes: Option<Vec<u64>> = sizes.into_iter().collect();

        let file_names: Vec<String> = paths.iter().map(|path| display_name(path).to_owned()).collect();
        let Some(mut file) = open_first_with_rows(paths, options)? else {
            return Err(Error::input(format!("{} is empty", file_names.join(", "))));
        };
        let name = file.stream.name.clone();
        let (description, time_guess) =
            InputDescription::detect(&mut file, file_names, VirtualColumn::OF_FILES, options)
                .map_err(|error| error.at(&name))?;

        let mut input = Self {
            description,
            paths: paths.to_vec(),
            options: options.clone(),
            sizes,
            first_index: file.index,
            first_file: Some(file),
            read_ahead: None,
        };
        input.description.layout.time_format = match time_guess {
            TimeGuess::Certain(format) => format,
            TimeGuess::Ambiguous { fresh, .. } if input.sizes.is_some() => input
                .judge_all_dates(*fresh)?
                .verdict(true)
                .map_err(|error| error.at(&name))?,
            // A pipe cannot be read twice, so its first rows must decide.
            TimeGuess::Ambiguous { of_sample, .. } => {
                let is_complete = !input.has_buffered_beyond_sample();
                of_sample.verdict(is_complete).map_err(|error| error.at(&name))?
            }
        };
        input.description.layout.has_local_times = sniff::has_local_times(&input.description.sample())?;
        Ok(input)
    }

    /// Returns the input's layout and first rows.
    pub fn description(&self) -> &InputDescription {
        &self.description
    }

    /// Returns the size of each file, if all of them are regular files, which can be read more than once.
    pub fn sizes(&self) -> Option<&[u64]> {
        self.sizes.as_deref()
    }

    /// Returns a reader of the input's rows from the start.
    ///
    /// A second call fails unless the input has [`sizes`](Self::sizes).
    pub fn chunks(&mut self) -> Result<Box<dyn ChunkReader>> {
        if let Some(read_ahead) = self.read_ahead.take() {
            return Ok(Box::new(read_ahead));
        }
        let path = &self.paths[self.first_index];
        let mut file = self.first_file.take();
        if file.is_none() && self.sizes.is_some() {
            file = OpenFile::open(self.first_index, &self.paths, &self.options)?;
        }
        let Some(file) = file else {
            return Err(Error::input(format!("cannot read {} again", display_name(path))));
        };

        let layout = Arc::new(self.description.layout.clone());
        Ok(Box::new(FileChunks::new(
            layout,
            self.options.clone(),
            file,
            &self.paths,
        )?))
    }

    /// Reads ahead in an input that can be read only once, unless that has been done, and returns what was read.
    ///
    /// [`chunks`](Self::chunks) still gives all the rows afterwards, but cannot resume from a checkpoint.
    pub fn preview(&mut self) -> Result<Preview<Box<dyn ChunkReader>>> {
        let read_ahead = match self.read_ahead.take() {
            Some(read_ahead) => read_ahead,
            None => ReadAhead::read(self.chunks()?, Limits::default())?,
        };
        let read_ahead = self.read_ahead.insert(read_ahead);
        Ok(Preview {
            reader: Box::new(read_ahead.preview()),
            is_whole: read_ahead.has_ended(),
        })
    }

    /// Reads JSON Lines through, and adds a column for each member that its first rows lack. It does nothing for any
    /// other format, or for an input that can be read only once.
    pub fn add_late_members(&mut self) -> Result<()> {
        if self.sizes.is_none() || self.description.layout.dialect != Dialect::JsonLines {
            return Ok(());
        }
        let mut chunks = self.chunks()?;
        let layout = &mut self.description.layout;
        let mut known: HashSet<Vec<u8>> = layout
            .schema
            .names()
            .iter()
            .map(|name| name.clone().into_bytes())
            .collect();
        let mut late = Vec::new();
        let mut path = Vec::new();
        while let Some(chunk) = chunks.next()? {
            for line in chunk.text.split(|byte| matches!(byte, b'\n' | b'\r')) {
                let mut unknown = Vec::new();
                let is_object = json::for_each_member(line, &mut path, |name, value| {
                    if !known.contains(name) && &line[value.range()] != b"null" {
                        unknown.push(name.to_vec());
                    }
                });
                if is_object.is_some() {
                    late.extend(unknown.into_iter().filter(|name| known.insert(name.clone())));
                }
            }
            if known.len() > MAX_COLUMNS {
                let message = format!("its objects have more than the limit of {MAX_COLUMNS} different members");
                return Err(Error::new(ErrorKind::Limit, message).at(&layout.files[chunk.file]));
            }
        }
        for name in late {
            let name = layout.decode(&name).into_owned();
            layout.add_column(&name);
        }
        Ok(())
    }

    /// Gives a judge the time of each row, until it has seen enough.
    fn judge_all_dates(&mut self, mut judge: DateOrderJudge) -> Result<DateOrderJudge> {
        let mut chunks = self.chunks()?;
        let layout = &self.description.layout;
        let syntax = layout.syntax();
        while let Some(chunk) = chunks.next()? {
            let mut splitter = syntax.split(&chunk.text);
            while let Some(record) = splitter.next() {
                if record.kind == RecordKind::Row
                    && !judge.add(&layout.cells(&chunk.text, splitter.cells()).joined(&layout.time, ' '))
                {
                    return Ok(judge);
                }
            }
        }
        Ok(judge)
    }

    /// Returns true if more of the first file has been read than the sample holds.
    fn has_buffered_beyond_sample(&self) -> bool {
        let sample_bytes = self.description.first_rows.len();
        self.first_file
            .as_ref()
            .is_some_and(|file| file.stream.buffer.len() > sample_bytes)
    }
}

/// Opens the first file that has rows. If none has any, returns the last file that is not empty, for its header.
fn open_first_with_rows(paths: &[String], options: &ReadOptions) -> Result<Option<OpenFile>> {
    let mut header_only = None;
    for index in 0..paths.len() {
        let Some(file) = OpenFile::open(index, paths, options)? else {
            continue;
        };
        if !file.stream.buffer.trim_ascii().is_empty() {
            return Ok(Some(file));
        }
        header_only = Some(file);
    }
    Ok(header_only)
}

/// Returns the size of a regular file, or `None` for a pipe or a device. Fails for a directory.
fn file_size(path: &str) -> Result<Option<u64>> {
    if path == "-" {
        return Ok(None);
    }
    let metadata = std::fs::metadata(path).map_err(|cause| read_error(path, &cause))?;
    if metadata.is_dir() {
        return Err(Error::input(format!("{path} is a directory; name the files in it")));
    }
    Ok(metadata.is_file().then_some(metadata.len()))
}
