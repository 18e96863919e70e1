//! Kueue's objects.
