//! Drives headless Chromium over its DevTools pipe: JSON messages, each ended by a NUL.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::eventually;

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    /// Names the tab, once there is one.
    session: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn start(chromium: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads from descriptor 3, and writes to 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null"#]).arg(chromium);
        command.args(["--headless", "--remote-debugging-pipe", "--window-size=1200,900"]);
        command.args(["--disable-gpu", "--disable-quic", "--disable-sync", "--no-first-run"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command
            .arg("--no-proxy-server")
            .arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, last_id: 0, _profile: profile };

        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser
    }

    fn try_call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        let messages = (&mut self.replies).split(0);
        let mut messages =
            messages.map(|bytes| serde_json::from_slice::<Value>(&bytes.unwrap()).unwrap());
        messages.find(|message| message["id"] == self.last_id).expect("Chromium has exited")
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.try_call(method, params);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// The text of each element that matches.
    pub fn texts(&mut self, selector: &str) -> Value {
        self.evaluate(&format!(
            "[...document.querySelectorAll('{selector}')].map(e => e.textContent)"
        ))
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
        self.wait_for(url);
    }

    /// Waits until a page whose address contains `part` has loaded.
    pub fn wait_for(&mut self, part: &str) {
        let expression =
            format!("location.href.includes('{part}') && document.readyState == 'complete'");
        eventually(part, || {
            // This fails while one page gives way to the next.
            let reply = self.try_call("Runtime.evaluate", json!({ "expression": expression }));
            reply["result"]["result"]["value"] == true
        });
    }
}

impl Drop for Browser {
    /// Chromium exits, and takes its helpers along, when its pipe closes. `wait` closes it.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
