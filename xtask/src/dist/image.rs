//! The container image, written straight into an OCI image layout. Keep it like the Dockerfile's.
//!
//! ```text
//! index.json -> index -> a manifest for each architecture -> config, one layer
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::{LICENCES, NAME, VERSION, gzip, install, pack};
use crate::tools::Arch;

const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Writes one archive for all of `binaries` into the folder `out`, and returns its path.
pub fn archive(sh: &Shell, binaries: &[(Arch, PathBuf)], out: &Path) -> Result<PathBuf> {
    let folder = sh.create_temp_dir()?;
    let layout = Layout { sh, root: folder.path() };
    let manifests = binaries.iter().map(|(arch, binary)| layout.add_image(*arch, binary));
    let mut image = layout.add_json(INDEX, &index(manifests.collect::<Result<_>>()?))?;
    image["annotations"] = json!({
        "io.containerd.image.name": format!("localhost/{NAME}:{VERSION}"),
        "org.opencontainers.image.ref.name": VERSION,
    });
    sh.write_file(layout.root.join("index.json"), index(vec![image]).to_string())?;
    sh.write_file(layout.root.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;

    let archive = out.join(format!("{NAME}-{VERSION}-image.tar"));
    pack(sh, layout.root, &archive)?;
    Ok(archive)
}

fn index(manifests: Vec<Value>) -> Value {
    json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": manifests })
}

/// A store of blobs. Adding one returns its descriptor.
struct Layout<'a> {
    sh: &'a Shell,
    root: &'a Path,
}

impl Layout<'_> {
    fn add_image(&self, arch: Arch, binary: &Path) -> Result<Value> {
        let sh = self.sh;
        let files = sh.create_temp_dir()?;
        install(sh, binary, &files.path().join("usr/local/bin"))?;
        for licence in LICENCES {
            install(sh, licence, &files.path().join("usr/share/doc").join(NAME))?;
        }
        let tar = self.root.join("layer.tar");
        pack(sh, files.path(), &tar)?;

        let config = json!({
            "architecture": arch.name(),
            "os": "linux",
            "rootfs": { "type": "layers", "diff_ids": [self.digest(&tar)?] },
            "config": {
                "Entrypoint": [NAME],
                "Cmd": ["run"],
                "Env": ["PATH=/usr/local/bin"],
                "ExposedPorts": { "10912/tcp": {} },
                "Labels": {
                    "org.opencontainers.image.title": NAME,
                    "org.opencontainers.image.version": VERSION,
                    "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
                },
            },
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.add_json(CONFIG, &config)?,
            "layers": [self.add_file(LAYER, &gzip(sh, &tar)?)?],
        });
        let mut descriptor = self.add_json(MANIFEST, &manifest)?;
        descriptor["platform"] = json!({ "architecture": arch.name(), "os": "linux" });
        Ok(descriptor)
    }

    fn add_json(&self, media_type: &str, value: &Value) -> Result<Value> {
        let file = self.root.join("blob.json");
        self.sh.write_file(&file, value.to_string())?;
        self.add_file(media_type, &file)
    }

    /// Moves `file` into the store.
    fn add_file(&self, media_type: &str, file: &Path) -> Result<Value> {
        let (digest, size) = (self.digest(file)?, fs::metadata(file)?.len());
        self.sh.create_dir(self.root.join("blobs/sha256"))?;
        fs::rename(file, self.root.join("blobs").join(digest.replace(':', "/")))?;
        Ok(json!({ "mediaType": media_type, "digest": digest, "size": size }))
    }

    fn digest(&self, file: &Path) -> Result<String> {
        let line = cmd!(self.sh, "sha256sum {file}").read()?;
        Ok(format!("sha256:{}", line.split_once(' ').context("sha256sum printed no sum")?.0))
    }
}
