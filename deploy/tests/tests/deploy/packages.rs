//! What `cargo xtask dist` builds.

use serde_json::Value;
use xshell::cmd;

use crate::support::{VERSION, eventually, items, shell, stdout, text};
use crate::tarball::Tarball;

#[test]
fn the_unpacked_tarball_runs_the_demo_outside_the_checkout() {
    let tarball = Tarball::runnable(&need!("SPE_TEST_DIST"));
    let demo = tarball.demo(&[]);
    eventually("remote HITM in the demo's pod", || {
        let metrics = demo.get("/metrics", &[])?;
        let parts = ["spe_hitm_total{", r#"pod="checkout-"#, r#"level="remote_socket""#];
        let line = metrics.lines().find(|line| parts.iter().all(|part| line.contains(part)))?;
        (!line.ends_with(" 0")).then_some(())
    });
}

#[test]
fn each_tarball_holds_a_static_binary_of_its_kind_and_what_goes_with_it() {
    let (sh, dist) = (shell(), need!("SPE_TEST_DIST"));
    for tarball in Tarball::all(&dist) {
        let machine = if tarball.arch == "arm64" { "AArch64" } else { "X86-64" };
        let _cwd = sh.push_dir(tarball.prefix());
        let headers = stdout(cmd!(sh, "readelf --file-header --segments bin/spe-exporter"));
        assert!(headers.contains(machine) && !headers.contains("INTERP"), "{headers}");
        for (file, content) in [
            ("lib/systemd/system/spe-exporter.service", "ExecStart="),
            ("share/bash-completion/completions/spe-exporter", "doctor"),
            ("share/doc/spe-exporter/LICENSE-MIT", "Permission"),
            ("share/fish/vendor_completions.d/spe-exporter.fish", "doctor"),
            ("share/man/man1/spe-exporter.1", ".SH SYNOPSIS"),
            ("share/zsh/site-functions/_spe-exporter", "doctor"),
        ] {
            assert!(sh.read_file(file).unwrap().contains(content), "{file}");
        }
    }
}

#[test]
fn no_binary_names_a_folder_of_the_machine_that_built_it() {
    let (sh, dist) = (shell(), need!("SPE_TEST_DIST"));
    let checkout = sh.current_dir().canonicalize().unwrap();
    for tarball in Tarball::all(&dist) {
        let (arch, binary) = (tarball.arch, sh.read_binary_file(tarball.binary()));
        let binary = String::from_utf8_lossy(&binary.unwrap()).into_owned();
        for folder in [&format!("{}/spe-", checkout.display()), ".cargo/registry", ".cache/spe-"] {
            assert!(!binary.contains(folder), "the {arch} binary names {folder}");
        }
    }
}

#[test]
fn the_checksums_cover_every_package() {
    let sh = shell();
    sh.change_dir(need!("SPE_TEST_DIST"));
    let checked = stdout(cmd!(sh, "sha256sum --check --strict SHA256SUMS"));
    assert_eq!(checked.lines().count(), sh.read_dir(".").unwrap().len() - 1);
}

/// The guest tests run the arm64 one under containerd.
#[test]
fn the_image_holds_each_tarballs_binary_under_its_platform() {
    let (sh, dist) = (shell(), need!("SPE_TEST_DIST"));
    let layout = sh.create_temp_dir().unwrap();
    sh.change_dir(layout.path());
    stdout(cmd!(sh, "tar -xf {dist}/spe-exporter-{VERSION}-image.tar"));
    let blob =
        |descriptor: &Value| format!("blobs/{}", text(&descriptor["digest"]).replace(':', "/"));
    let json = |path: &str| serde_json::from_str::<Value>(&sh.read_file(path).unwrap()).unwrap();

    let index = json(&blob(&json("index.json")["manifests"][0]));
    let tarballs = Tarball::all(&dist);
    assert_eq!(items(&index["manifests"]).len(), tarballs.len());
    for (descriptor, tarball) in items(&index["manifests"]).iter().zip(tarballs) {
        assert_eq!(descriptor["platform"]["architecture"], tarball.arch);
        let layer = blob(&json(&blob(descriptor))["layers"][0]);
        stdout(cmd!(sh, "tar -xzf {layer}"));
        stdout(cmd!(sh, "cmp usr/local/bin/spe-exporter").arg(tarball.binary()));
    }
}

#[test]
fn systemd_accepts_the_unit_and_rates_it_as_confined() {
    let (analyze, dist) = (need!("SPE_TEST_SYSTEMD_ANALYZE"), need!("SPE_TEST_DIST"));
    let (sh, tarball) = (shell(), Tarball::runnable(&dist));
    let prefix = tarball.prefix();
    let unit = prefix.join("lib/systemd/system/spe-exporter.service");
    let moved = sh.read_file(&unit).unwrap().replace("/usr/local", prefix.to_str().unwrap());
    sh.write_file(&unit, moved).unwrap();

    // A setting that systemd does not know is only a warning.
    let verify = cmd!(sh, "{analyze} verify --man=no {unit}").read_stderr().unwrap();
    assert!(!verify.contains("spe-exporter"), "{verify}");
    stdout(cmd!(sh, "{analyze} security --offline=true --threshold=40 {unit}"));
}
