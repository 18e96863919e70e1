//! Reads a manifest of either API version.

use crate::model::{Kind, Object, manifest::Reader};

pub(crate) fn read(reader: &mut Reader<'_>, kind: Kind) -> Option<Object> {
    Some(match kind {
        Kind::ResourceFlavor => Object::ResourceFlavor(reader.resource()?),
        Kind::WorkloadPriorityClass => Object::WorkloadPriorityClass(Reader::new_resource(reader.body()?)),
        Kind::AdmissionCheck => Object::AdmissionCheck(reader.resource()?),
        Kind::Cohort => Object::Cohort(reader.resource()?),
        Kind::ClusterQueue => Object::ClusterQueue(reader.resource()?),
        Kind::LocalQueue => Object::LocalQueue(reader.resource()?),
        Kind::Workload => Object::Workload(reader.resource()?),
        _ => return None,
    })
}
