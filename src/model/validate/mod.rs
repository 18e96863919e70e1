//! validate/mod
