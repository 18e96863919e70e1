//! Kubernetes' own Jobs.
