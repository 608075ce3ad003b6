//! A procfs, whose processes all have one root.

use super::*;

pub struct Procfs<'a> {
    pub folder: TempDir,
    root: &'a Path,
}

impl<'a> Procfs<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { folder: TempDir::new().unwrap(), root }
    }

    /// Has a process map these files, each as its start, end, offset and path.
    pub fn map(&self, Pid(pid): Pid, regions: &[(u64, u64, u64, &str)]) {
        let folder = self.folder.path().join(pid.to_string());
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(folder.join("map_files")).unwrap();
        let mut maps = String::new();
        for (start, end, offset, path) in regions {
            maps += &format!("{start:x}-{end:x} r-xp {offset:08x} 00:2a 7  {path}\n");
            if !path.is_empty() {
                symlink(path, folder.join(format!("map_files/{start:x}-{end:x}"))).unwrap();
            }
        }
        fs::write(folder.join("maps"), maps).unwrap();
        let files = regions.iter().filter(|(.., path)| !path.is_empty());
        let kib: u64 = files.map(|(start, end, ..)| (end - start) >> 10).sum();
        let status = format!("Name:\tjava\nNSpid:\t4242\t7\nVmLib:\t{kib:8} kB\n");
        fs::write(folder.join("status"), status).unwrap();
        symlink(self.root, folder.join("root")).unwrap();
    }

    pub fn load(&self, pid: Pid, library: &Fixture, path: &str) {
        let Mapping { start, len, offset, .. } = library.mapping();
        self.map(pid, &[(start, start + len, offset, path)]);
    }

    pub fn symbolizer(&self) -> Symbolizer {
        self.symbolizer_beside(0)
    }

    pub fn symbolizer_beside(&self, reserved: u64) -> Symbolizer {
        Symbolizer::new(Source::Live { procfs: self.folder.path().into(), reserved })
    }
}
