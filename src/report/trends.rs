//! Trends.
