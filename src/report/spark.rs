//! Spark applications.
