//! Opens files in a tree that a workload controls.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Fault;

/// Tells files apart, and a file from what it was before it was rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId([u64; 4]);

impl FileId {
    pub fn of(file: &File) -> Result<Self, Fault> {
        let meta = file.metadata()?;
        let modified = (meta.mtime() << 30 | meta.mtime_nsec()) as u64;
        Ok(Self([meta.dev(), meta.ino(), meta.size(), modified]))
    }

    pub fn size(self) -> u64 {
        self.0[2]
    }

    /// Whether both are of one file, at any times.
    pub fn has_inode_of(self, other: Self) -> bool {
        self.0[..2] == other.0[..2]
    }
}

/// A directory that no link or `..` leads out of. It stays usable after its process has exited.
#[derive(Debug)]
pub struct Root(OwnedFd);

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

impl Root {
    pub fn new(path: &Path) -> Result<Self, Fault> {
        Ok(Self(rustix::fs::open(path, HANDLE | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn open(&self, path: &Path) -> Result<File, Fault> {
        readable(&self.handle(path)?)
    }

    /// What lies at `path`, which is not opened for reading.
    pub fn identify(&self, path: &Path) -> Option<FileId> {
        FileId::of(&self.handle(path).ok()?.into()).ok()
    }

    fn handle(&self, path: &Path) -> Result<OwnedFd, Fault> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        match rustix::fs::openat2(&self.0, path, HANDLE, Mode::empty(), confined) {
            Err(Errno::NOSYS) => Err(Fault::NoOpenat2),
            handle => Ok(handle?),
        }
    }
}

/// Opens what one of the kernel's own links in procfs points to.
pub fn open_link(path: &Path) -> Result<File, Fault> {
    readable(&rustix::fs::open(path, HANDLE, Mode::empty())?)
}

/// Checks the type before the real open, which blocks on a FIFO and can set off a device.
/// `O_NONBLOCK` is for a file on which the workload holds a lease.
fn readable(handle: &OwnedFd) -> Result<File, Fault> {
    if FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode) != FileType::RegularFile {
        return Err(Fault::NotRegular);
    }
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_resolve_inside_the_root_and_never_outside() {
        let dir = tempfile::tempdir().unwrap();
        let (inside, outside) = (dir.path().join("root"), dir.path().join("outside"));
        std::fs::create_dir(&inside).unwrap();
        std::fs::write(&outside, "outside").unwrap();
        std::fs::write(inside.join("file"), "inside").unwrap();
        symlink("/file", inside.join("own")).unwrap();
        symlink(&outside, inside.join("absolute")).unwrap();
        symlink("../outside", inside.join("relative")).unwrap();

        let root = Root::new(&inside).unwrap();
        let read =
            |path: &str| root.open(path.as_ref()).map(|f| std::io::read_to_string(f).unwrap());
        assert_eq!(read("/own"), Ok("inside".into()));
        for path in ["/absolute", "/relative", "/../outside"] {
            assert_eq!(read(path), Err(Fault::Missing), "{path}");
        }
    }

    #[test]
    fn a_fifo_is_refused_without_waiting_for_a_writer() {
        let dir = tempfile::tempdir().unwrap();
        rustix::fs::mknodat(
            rustix::fs::CWD,
            dir.path().join("fifo"),
            FileType::Fifo,
            Mode::RWXU,
            0,
        )
        .unwrap();
        let opened = Root::new(dir.path()).unwrap().open("fifo".as_ref());
        assert_eq!(opened.err(), Some(Fault::NotRegular));
    }
}
