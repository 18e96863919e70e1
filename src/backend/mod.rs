//! The backend layer.
