//! The rule file as a whole.

use xshell::cmd;

use crate::support::{RULES, alerts, document, items, shell, stdout, text};

const UNIT_TESTS: &str = "deploy/prometheus/rules.test.yaml";

#[test]
fn the_rules_pass_promtools_lint_and_their_unit_tests() {
    let promtool = need!("SPE_TEST_PROMTOOL");
    let sh = shell();
    stdout(cmd!(sh, "{promtool} check rules --lint-fatal {RULES}"));
    stdout(cmd!(sh, "{promtool} test rules {UNIT_TESTS}"));
    stdout(cmd!(sh, "{promtool} check config deploy/prometheus/scrape.yaml"));
}

#[test]
fn each_alert_is_tested_firing_and_not_firing() {
    let tests = document(UNIT_TESTS);
    let cases: Vec<_> =
        items(&tests["tests"]).iter().flat_map(|test| items(&test["alert_rule_test"])).collect();
    for alert in alerts(&document(RULES)) {
        let own = cases.iter().filter(|case| case["alertname"] == alert["alert"]);
        let fired: Vec<_> = own.map(|case| !items(&case["exp_alerts"]).is_empty()).collect();
        assert!(fired.contains(&true) && fired.contains(&false), "{}", alert["alert"]);
    }
}

#[test]
fn each_alert_links_to_its_runbook() {
    let runbooks = shell().read_file("docs/runbooks.md").unwrap();
    for alert in alerts(&document(RULES)) {
        let name = text(&alert["alert"]);
        let link = format!("docs/runbooks.md#{}", name.to_lowercase());
        assert_eq!(alert["annotations"]["runbook_url"], link);
        assert!(runbooks.contains(&format!("\n## {name}\n")), "{name} has no runbook");
    }
}
