//! What `batchdeck install` prints: the files of `deploy/`.

/// The namespace of the engine's Deployment, unless another is chosen.
pub const NAMESPACE: &str = "batchdeck-system";

const IMAGE: &str = "batchdeck:latest";
const FILES: [&str; 3] = [
    include_str!("../../../deploy/crds.yaml"),
    include_str!("../../../deploy/roles.yaml"),
    include_str!("../../../deploy/engine.yaml"),
];

/// The CRDs, the roles of a viewer and of the engine, and the engine's Deployment, as YAML.
pub fn install(namespace: &str, image: Option<&str>) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let image = image.map_or_else(|| format!("batchdeck:{}", env!("CARGO_PKG_VERSION")), str::to_owned);
    let all = FILES.join("---\n");
    let line = |line: &str| match line.rsplit_once(": ") {
        Some((key, NAMESPACE)) if namespace != NAMESPACE => format!("{key}: {}\n", quoted(namespace)),
        Some((key, IMAGE)) => format!("{key}: {}\n", quoted(&image)),
        _ => format!("{line}\n"),
    };
    all.lines().map(line).collect()
}
