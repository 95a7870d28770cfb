//! Runs desilt jobs on Timely Dataflow.
