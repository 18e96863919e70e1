//! Objects in the shape that an API server holds them.
