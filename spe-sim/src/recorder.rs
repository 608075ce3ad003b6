//! Records a simulated host as perf would.

use std::io::{self, Seek, Write};

use crate::host::{HEAP, TEXT};
use crate::{Format, Host, Metadata, PerfData, Session, Switch};

impl Host {
    /// Records the host until at least `samples` are written, and returns how many were.
    pub fn record(
        &mut self,
        out: impl Write + Seek,
        session: Session,
        samples: u64,
    ) -> io::Result<u64> {
        const ROUND: u64 = 10_000_000;
        let interval = session.period as u32 + 1;
        let mut file = PerfData::new(out, session)?;
        file.cgroup(1, b"/")?;
        for container in &self.containers {
            file.cgroup(container.id, container.path.as_bytes())?;
            file.thread(container.pid, container.pid, container.comm.as_bytes())?;
            file.mapping(
                0,
                container.pid,
                [TEXT, 1 << 20, 0],
                5,
                &format!("/usr/bin/{}", container.comm),
            )?;
            file.mapping(0, container.pid, [HEAP, 1 << 31, HEAP], 3, "//anon")?;
        }
        for thread in &self.threads {
            let container = &self.containers[thread.container];
            file.thread(container.pid, thread.tid, container.comm.as_bytes())?;
        }
        for cpu in 0..self.cpus() {
            let first = self.running(cpu);
            let (time, from, to) = (first.time - 1, (0, 0), first.from);
            file.switch(cpu, &Switch { time, from, to, cgroup: 1, comm: "swapper" })?;
        }
        let mut written = 0;
        while written < samples {
            let until = self.running(0).time + ROUND;
            for cpu in 0..self.cpus() {
                let slice = self.run(cpu, until, interval);
                slice.switches.iter().try_for_each(|switch| file.switch(cpu, switch))?;
                file.trace(cpu, &slice.trace)?;
                written += slice.records;
            }
            file.round()?;
        }
        (0..self.cpus()).try_for_each(|cpu| file.switch(cpu, &self.running(cpu)))?;
        file.finish()?;
        Ok(written)
    }
}

/// Small recordings of each form, as a start for fuzzing.
pub fn specimens() -> Vec<Vec<u8>> {
    let forms = [
        (Format::Packed, Metadata::V2, false, false),
        (Format::Padded, Metadata::V1, false, true),
        (Format::Mixed, Metadata::V2, true, false),
        (Format::Packed, Metadata::V1, true, true),
    ];
    let record = |(format, metadata, pipe, compressed)| {
        let mut host = crate::fleet(2, 2);
        host.format = format;
        let mut bytes = io::Cursor::new(Vec::new());
        let session = Session { metadata, pipe, compressed, period: 1 << 16, ..Session::hip12(2) };
        host.record(&mut bytes, session, 200).expect("a Vec takes any bytes");
        bytes.into_inner()
    };
    forms.map(record).into()
}
