//! Finds the files that hold what was split off a binary.
//!
//! ```text
//! binary ─┬─ build id, or .gnu_debuglink ──> debug file ── .gnu_debugaltlink ──> dwz's shared file
//!         └─ each skeleton unit ───────────> binary.dwp, or a .dwo file
//! ```

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Fault;
use super::headers::Headers;
use super::root::Root;
use super::trail::Trail;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Where a process found its binary.
#[derive(Clone)]
pub struct Home {
    pub root: Arc<Root>,
    pub path: Arc<Path>,
}

/// Looks around a binary's home, and leaves a trail.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub home: &'a Home,
    pub trail: &'a Trail,
}

pub struct Companion {
    pub file: File,
    pub path: PathBuf,
}

/// Tells the debug file of a binary from that of another build.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    BuildId(&'a [u8]),
    /// Of the whole file, if that has no more bytes than this.
    Crc(u32, u64),
}

impl Proof<'_> {
    fn check(self, file: &File) -> Result<(), Fault> {
        let holds = match self {
            Self::BuildId(id) => {
                Headers::of(file).ok_or(Fault::Malformed)?.build_id.as_deref() == Some(id)
            }
            Self::Crc(_, limit) if file.metadata()?.len() > limit => return Err(Fault::TooLarge),
            Self::Crc(crc, limit) => {
                let mut summed = flate2::CrcReader::new(file.take(limit));
                io::copy(&mut summed, &mut io::sink())?;
                summed.crc().sum() == crc
            }
        };
        if holds { Ok(()) } else { Err(Fault::Stale) }
    }
}

impl Search<'_> {
    /// The debug file that a distribution installed.
    pub fn by_build_id(&self, id: &[u8]) -> Result<Companion, Fault> {
        self.proven(build_id_path(id), Proof::BuildId(id))
    }

    /// The debug file that `.gnu_debuglink` names.
    pub fn by_link(&self, name: &[u8], proof: Proof<'_>) -> Result<Companion, Fault> {
        let beside = folder(&self.home.path);
        let mirrored = Path::new(DEBUG_FOLDER).join(beside.strip_prefix("/").unwrap_or(beside));
        let paths = [beside, &beside.join(".debug"), &mirrored].map(|it| it.join(path(name)));
        self.proven(paths.into_iter().filter(|path| *path != *self.home.path), proof)
    }

    /// Reads the file that `dwz` left for several to share, as the one at `user` names it.
    pub fn shared<T>(
        &self,
        (name, id): (&[u8], &[u8]),
        user: &Path,
        read: impl Fn(&File) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let paths = [Some(folder(user).join(path(name))), build_id_path(id)];
        self.first(paths.into_iter().flatten(), |it| read(&it.file))
    }

    /// Reads the package that holds all of the binary's split units.
    pub fn package<T>(&self, read: impl Fn(&File) -> Result<T, Fault>) -> Result<T, Fault> {
        self.first([self.package_path()], |it| read(&it.file))
    }

    pub fn package_path(&self) -> PathBuf {
        self.home.path.with_added_extension("dwp")
    }

    /// Reads a `.dwo` file: where its compiler left it, or else from beside the binary.
    pub fn split<T>(
        &self,
        [built_in, name]: [&[u8]; 2],
        read: impl Fn(&File) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (beside, name) = (folder(&self.home.path), path(name));
        let moved = beside.join(name.file_name().unwrap_or_default());
        let paths = [beside.join(path(built_in)).join(name), moved];
        // There can be thousands, and those that are found would fill the trail.
        self.trail.of_failure(|| self.first(paths, |it| read(&it.file)))
    }

    fn proven(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
        proof: Proof<'_>,
    ) -> Result<Companion, Fault> {
        self.first(paths, |companion| proof.check(&companion.file).map(|()| companion))
    }

    /// What `read` makes of the first file that it accepts. Failing that, the fault names a file
    /// that was refused, or else the first that is missing.
    fn first<T>(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
        read: impl Fn(Companion) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (root, mut faults) = (&self.home.root, Vec::new());
        for path in paths {
            self.trail.note(root, &path);
            match root.open(&path).and_then(|file| read(Companion { file, path: path.clone() })) {
                Ok(found) => return Ok(found),
                Err(fault) => faults.push(fault.of_companion(&path)),
            }
        }
        Err(faults.into_iter().min_by_key(Fault::is_absence).unwrap_or(Fault::Missing))
    }
}

fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn build_id_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
}
