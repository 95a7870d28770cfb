# Written by python/write_keywords.py from the flags of the commands. Do not edit it.
# fmt: off

from collections.abc import Iterable, Mapping
from datetime import timedelta, tzinfo
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

_Path: TypeAlias = str | PathLike[str]
_Words: TypeAlias = str | float | Iterable[str | float]
_Pairs: TypeAlias = str | Iterable[str] | Mapping[str, Any]

class CleanFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    columns: _Words | None
    """The columns to clean [default: all that hold measurements] """
    range: _Pairs | None
    """The lowest and highest value that a column can really have, as in humidity=0..100 """
    fill: int | None
    """Fill up to N missing values in a row, with a straight line between their neighbours """
    gap: str | timedelta | None
    """Clean the rows before and after a pause separately, if it is longer than this [default: 10 times the usual time
    between a key's rows] """
    repair_pulses: _Words | None
    """In these columns, repair every short peak or dip, even one that looks real """
    blank: Literal["stuck", "dropout", "offset", "noise", "sentinel"] | Iterable[str] | None
    """Empty the cells that lie in these kinds of long fault """
    position: _Words | None
    """The two columns of a position, which are cleaned together as a track [default: pairs such as lat,lon] """
    max_speed: float | None
    """The highest speed that a track can really have, such as 12 (m/s), 40km/h, 25mph or 12kn """
    angles: _Words | None
    """The columns that hold angles, in which 359° is next to 0°, or `none` [default: those that look like angles] """
    method: _Words | None
    """The cleaning method: adaptive, variance, hampel, screen, swab or holistic [default: adaptive] """
    sensitivity: float | None
    """How readily values are repaired. A higher number repairs more errors, but also changes more good values [default:
    1] """
    max_run: int | None
    """The longest run of bad values that is repaired, up to 10 [default: 10] """
    window: int | None
    """The number of values in a window [default: 100] """
    order: _Words | None
    """The order of the autoregressive model, or `auto` [default: 4] """
    tolerance: float | None
    """A repair is final once two successive estimates differ by less than this [default: 0.1] """
    variance: float | None
    """The variance limit. A value is bad if it lifts the variance of its window above this """
    lambda_: float | None
    """Set the variance limit to this multiple of the series' past variance [default: 1.2] """
    reference: object | None
    """A file of good data with the same columns, which gives the past variance [default: the first window of each
    series] """
    set: _Pairs | None
    """Set a parameter of a method that this program has added to desilt """
    flags: bool | None
    """For each cleaned column, add a column COL_flag with the reason for a repair or the kind of a long fault """
    keep_raw: bool | None
    """For each cleaned column, add a column COL_raw with the original values """
    repairs: _Path | None
    """List every changed cell in this file or at this address """
    findings: _Path | None
    """List the long faults, and the short events that were left as real, in this file or at this address """

class DetectFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    query: _Path | None
    """The file that holds the queries """
    type: _Words | None
    """The column that holds the event type [default: the one whose first rows have a type that the queries name] """
    site: _Path | Mapping[str, Any] | None
    """A site file, which lists the zones and the paths between them. The rows are then RFID reads """
    reader: _Words | None
    """The column that names the reader [default: RID; without that column, each file is one reader] """
    rssi: _Words | None
    """The column that holds a read's signal strength in dBm, which then counts as evidence """
    dropped: _Path | None
    """List each visit that is dropped or inferred, with the reason """
    provisional: bool | None
    """Write each match as soon as it appears, and confirm or retract it later """
    rules: Literal["site", "published"] | None
    """The rules that decide which reads are false [default: site] """
    visits: bool | None
    """Read visits that `desilt visits` has written, instead of raw reads """
    explain: bool | None
    """Print the automaton and the key of each query, and read no data """

class VisitsFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    site: _Path | Mapping[str, Any] | None
    """A site file, which lists the zones and the paths between them [default: each reader is a zone of its own] """
    gap: str | timedelta | None
    """Without --site, a visit ends when its tag has not been read there for this long [default: 5s] """
    reader: _Words | None
    """The column that names the reader [default: RID; without that column, each file is one reader] """
    rssi: _Words | None
    """The column that holds a read's signal strength in dBm, which then counts as evidence """
    dropped: _Path | None
    """List each visit that is dropped or inferred, with the reason """
    learn: _Path | None
    """Write a copy of the site file, in which the travel times and read rates that it lacks are taken from the reads
    """

class EvaluateFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    columns: _Words | None
    """The columns to use [default: all that hold measurements] """
    position: _Words | None
    """The two columns of a position, which are cleaned together as a track [default: pairs such as lat,lon] """
    max_speed: float | None
    """The highest speed that a track can really have, such as 12 (m/s), 40km/h, 25mph or 12kn """
    angles: _Words | None
    """The columns that hold angles, in which 359° is next to 0°, or `none` [default: those that look like angles] """
    rate: str | float | None
    """The share of values to make wrong """
    errors: Literal["spike", "offset", "drift", "jitter", "missing", "stuck", "frozen", "dropout", "long-offset", "noise", "sentinel"] | Iterable[str] | None
    """The kinds of error to add [default: spike, offset, drift, jitter and missing] """
    size: _Words | None
    """The size of an error, as a multiple of the series' usual (root-mean-square) step """
    truth: object | None
    """Add no errors, and score against this file, which has the same rows with the right values """
    seed: int | None
    """The seed of the random numbers. The same seed gives the same errors """
    json: _Path | None
    """Write every figure to this file, as JSON """
    methods: _Words | None
    """The methods to compare [default: all] """
    sweep: Literal["size", "rate", "error-size"] | Iterable[str] | None
    """Repeat the measurement while one of these is varied, which gives curves """
    sensitivity: float | None
    """How readily values are repaired. A higher number repairs more errors, but also changes more good values [default:
    1] """
    max_run: int | None
    """The longest run of bad values that is repaired, up to 10 [default: 10] """
    window: int | None
    """The number of values in a window [default: 100] """
    order: _Words | None
    """The order of the autoregressive model, or `auto` [default: 4] """
    tolerance: float | None
    """A repair is final once two successive estimates differ by less than this [default: 0.1] """
    variance: float | None
    """The variance limit. A value is bad if it lifts the variance of its window above this """
    lambda_: float | None
    """Set the variance limit to this multiple of the series' past variance [default: 1.2] """
    reference: object | None
    """A file of good data with the same columns, which gives the past variance [default: the first window of each
    series] """
    set: _Pairs | None
    """Set a parameter of a method that this program has added to desilt """

class TuneFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    objective: Literal["rmse", "time"] | None
    """What to minimise """
    method: _Words | None
    """The method to tune: adaptive or variance """
    columns: _Words | None
    """The columns to use [default: all that hold measurements] """
    position: _Words | None
    """The two columns of a position, which are cleaned together as a track [default: pairs such as lat,lon] """
    max_speed: float | None
    """The highest speed that a track can really have, such as 12 (m/s), 40km/h, 25mph or 12kn """
    angles: _Words | None
    """The columns that hold angles, in which 359° is next to 0°, or `none` [default: those that look like angles] """
    rate: str | float | None
    """The share of values to make wrong """
    errors: Literal["spike", "offset", "drift", "jitter", "missing", "stuck", "frozen", "dropout", "long-offset", "noise", "sentinel"] | Iterable[str] | None
    """The kinds of error to add [default: spike, offset, drift, jitter and missing] """
    size: _Words | None
    """The size of an error, as a multiple of the series' usual (root-mean-square) step """
    truth: object | None
    """Add no errors, and score against this file, which has the same rows with the right values """
    seed: int | None
    """The seed of the random numbers. The same seed gives the same errors """
    json: _Path | None
    """Write every figure to this file, as JSON """
    surface: _Path | None
    """Read no data, and only find the lowest point of the quadratic function in this file """

class RunFlags(TypedDict, total=False):
    output: _Path | None
    """The file or address to write to, or `-` for standard output [default: -] """
    key: _Words | None
    """The column that says which machine, sensor or tag a row belongs to, or `none` """
    time: _Words | None
    """The column that holds the time of each row """
    format: Literal["csv", "tsv", "jsonl", "parquet"] | None
    """The format of the input [default: detected] """
    delimiter: _Words | None
    """The character between cells, or the word `tab` or `space` [default: detected] """
    decimal: _Words | None
    """The decimal mark, which is `.` or `,` [default: detected] """
    encoding: _Words | None
    """The text encoding, such as latin1 or utf-16le [default: UTF-8, or what a byte-order mark says] """
    na: _Words | None
    """Another word or number that means "missing", such as MM or -9999. You can repeat this flag """
    time_format: _Words | None
    """How the times are written [default: detected] """
    time_zone: str | tzinfo | None
    """The time zone of times that have no offset, such as Europe/Berlin or +02:00 [default: UTC] """
    names: _Words | None
    """The names of the columns, for an input that has no header """
    topic: _Words | None
    """Turn parts of each message's MQTT topic into columns, as in plant/{line}/{device} """
    login: _Words | None
    """How to log in to a broker that a registry:// input finds. You can repeat this flag """
    lateness: str | timedelta | None
    """How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs] """
    rejects: _Path | None
    """List the rows that were set aside, for example as malformed or late, in this file """
    strict: bool | None
    """Fail at the first row that would be set aside """
    summary: _Path | None
    """Write the job's counts to this file, as JSON """
    report: _Path | None
    """Write a report to this file, as an HTML page that works offline """
    quiet: bool | None
    """Do not show the progress bar or the closing summary """
    log_format: Literal["text", "json"] | None
    """The format of the messages on standard error """
    max_delay: str | timedelta | None
    """The longest time that a row may wait for the rows after it [default: as long as its key needs] """
    idle: str | timedelta | None
    """Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    sends] """
    drain: bool | None
    """On Ctrl-C or SIGTERM, write all waiting rows and close all windows """
    state_ttl: str | timedelta | None
    """Forget a key once it has had no row for this long """
    ui: _Words | None
    """Serve the job's live page, /metrics and /healthz at this address """
    allow_host: _Words | None
    """Another host name under which the live page may be opened, such as that of a proxy """
    register: _Words | None
    """List the job's output in this registry while the job runs """
    describe: _Pairs | None
    """The description under which --register lists the output """
    provider: _Words | None
    """The provider under which --register lists the output [default: a name made from the output] """
    workers: int | None
    """The number of worker threads in each process [default: the cores, shared among the processes] """
    processes: int | None
    """Run the job in this many processes on this machine """
    hosts: _Path | None
    """Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line """
    process: int | None
    """The line of the --hosts file that stands for this process, counting from 0 """
    secret_file: _Path | None
    """A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses """
    join_timeout: str | timedelta | None
    """How long to wait for the other processes to start [default: 30s] """
    checkpoint: _Path | None
    """Store checkpoints in this directory, so that running the same command again resumes the job """
    checkpoint_every: str | timedelta | None
    """The time between two checkpoints [default: 10s] """
    reset: _Words | None
    """Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag """
    memory: str | int | None
    """The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB] """
    check: bool | None
    """Check the job and print its plan, without running it """
