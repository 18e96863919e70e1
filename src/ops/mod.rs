//! The ops layer.
