//! The page, as Chromium shows it.

use serde_json::json;

use crate::agent::{CHECKOUT, Demo};
use crate::browser::Browser;
use crate::scene::{APP, Process, Scene, updater};
use crate::{run, setting, stdout};

/// The byte at which each block of the first byte map begins, and its width, from their pixels.
const BLOCKS: &str = "
    [...document.querySelector('.map').querySelectorAll('.read, .written')].map(block => {
        const [box, row] = [block, block.parentNode].map(e => e.getBoundingClientRect());
        const bytes = pixels => Math.round(64 * pixels / row.width);
        return [block.className, bytes(box.left - row.left), bytes(box.width)];
    })";

/// The luminance of the page, and the lowest contrast of any text, as WCAG defines both.
const LEGIBILITY: &str = "{
    const luminance = colour => {
        const linear = c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
        const [r, g, b] = colour.match(/[\\d.]+/g).map(c => linear(c / 255));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b;
    };
    const behind = e => {
        const colour = getComputedStyle(e).backgroundColor;
        return colour == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : luminance(colour);
    };
    const hasText = e => [...e.childNodes].some(node => node.nodeValue?.trim());
    const contrasts = [...document.body.querySelectorAll('*')].filter(hasText).map(e => {
        const pair = [luminance(getComputedStyle(e).color) + 0.05, behind(e) + 0.05];
        return Math.max(...pair) / Math.min(...pair);
    });
    [behind(document.body), Math.min(...contrasts)]
}";

const FETCHES: &str = "performance.getEntriesByType('resource').length";
const OVERFLOWS: &str =
    "document.documentElement.scrollWidth > document.documentElement.clientWidth";

#[test]
fn the_inspect_page_is_drawn_to_scale_and_legible_in_light_and_dark() {
    let Some(chromium) = setting("SPE_TEST_CHROMIUM") else { return };
    let (demo, mut browser) = (Demo::start(), Browser::start(&chromium));
    browser.open(&demo.url());

    assert_eq!(browser.texts("#containers td.name")[0], format!("shop/{CHECKOUT}/api"));
    let widest = "[...document.querySelector('.mix').children].sort((a, b) => b.offsetWidth - a.offsetWidth)";
    assert_eq!(browser.evaluate(&format!("{widest}[0].className")), "remote_socket");
    assert_eq!(browser.texts(".line .verdict")[0], "false sharing");
    let blocks = json!([["written", 0, 8], ["written", 8, 8], ["read", 32, 8]]);
    assert_eq!(browser.evaluate(BLOCKS), blocks);
    assert_eq!((browser.evaluate(FETCHES), browser.evaluate(OVERFLOWS)), (json!(0), json!(false)));

    for (scheme, backgrounds) in [("light", 0.8..1.0), ("dark", 0.0..0.1)] {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        let [background, contrast]: [f64; 2] =
            serde_json::from_value(browser.evaluate(LEGIBILITY)).unwrap();
        assert!(
            backgrounds.contains(&background) && contrast >= 4.5,
            "{scheme}: {background} {contrast}"
        );
    }

    browser.evaluate(
        "document.forms[0].pod.value = 'inventory-0'; document.querySelector('button').click()",
    );
    browser.wait_for("pod=inventory-0");
    assert_eq!(browser.texts(".line .verdict"), json!(["true sharing"]));
    browser.evaluate("document.querySelector('#containers a').click()");
    browser.wait_for("?cgroup=");
    assert_eq!(browser.texts("#containers td.name"), json!(["shop/inventory-0/db"]));
}

#[test]
fn a_saved_page_stands_alone_and_shows_names_as_text() {
    let Some(chromium) = setting("SPE_TEST_CHROMIUM") else { return };
    let cgroup = r#"/"><img src=x onerror=alert(1)><script>alert(2)</script>&amp;"#;
    let process = Process { cgroup, comm: "<u>a</u>", ..APP };
    let recording = Scene::of(&[updater(process, 0, 4), updater(process, 0, 5)]).record();
    let page = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    std::fs::write(&page, stdout(run(recording.path(), &["--format=html"]))).unwrap();

    let mut browser = Browser::start(&chromium);
    browser.open(&format!("file://{}", page.path().display()));
    assert_eq!(browser.texts("img, script, u, form"), json!([]));
    assert_eq!(browser.texts("#containers td.name"), json!([cgroup]));
    assert_eq!(browser.texts(".map .name")[0], "thread 101 (<u>a</u>)");
    assert_eq!(browser.evaluate(BLOCKS), json!([["written", 4, 1], ["written", 5, 1]]));
    assert_eq!(browser.evaluate(FETCHES), 0);
}
