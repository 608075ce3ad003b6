//! One reading of `/metrics`.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::AddAssign;

use anyhow::{Context, Result, ensure};

/// Each series, written as in the exposition, with its value.
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    pub fn take(address: &str) -> Result<Self> {
        Self::parse(&get(address, "/metrics")?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let series = |line: &str| {
            let (series, value) = line.rsplit_once(' ').context("a series without a value")?;
            Ok((series.to_owned(), value.parse()?))
        };
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(series)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Takes readings until `is_reached` holds.
    pub fn until(
        take: impl Fn() -> Result<Self>,
        goal: &str,
        is_reached: impl Fn(&Self) -> bool,
    ) -> Result<Self> {
        crate::eventually(|| {
            let scrape = take()?;
            ensure!(is_reached(&scrape), "not reached: {goal}\n{scrape}");
            Ok(scrape)
        })
    }

    /// The series of a metric that have all these labels.
    pub fn select(&self, metric: &str, labels: &[(&str, &str)]) -> Vec<(&str, f64)> {
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        let matches = |series: &str| {
            series.split('{').next() == Some(metric) && labels.iter().all(|l| series.contains(l))
        };
        let all = self.0.iter().map(|(series, &value)| (series.as_str(), value));
        all.filter(|(series, _)| matches(series)).collect()
    }

    pub fn sum(&self, metric: &str, labels: &[(&str, &str)]) -> f64 {
        self.select(metric, labels).iter().map(|(_, value)| value).sum()
    }

    pub fn count(&self, metric: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(metric, labels) as u64
    }
}

impl AddAssign for Scrape {
    fn add_assign(&mut self, more: Self) {
        more.0.into_iter().for_each(|(series, value)| *self.0.entry(series).or_default() += value);
    }
}

impl fmt::Display for Scrape {
    /// Shows what helps to explain a failure.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_telling = |&(series, &value): &(&String, &f64)| {
            value != 0.0
                && !["cycles", "_loads_", "hitm_total"].iter().any(|it| series.contains(it))
        };
        self.0
            .iter()
            .filter(is_telling)
            .take(150)
            .try_for_each(|(series, value)| writeln!(f, "{series} {value}"))
    }
}

/// The body of a page, which must come with status 200.
pub fn get(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(crate::PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("no HTTP response")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{path}: {response}");
    Ok(body.to_owned())
}
