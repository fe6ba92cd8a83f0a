//! `--html`.

use std::{fs, os::unix::fs::PermissionsExt};

use sandplug_test_guests::machine_has;
use serde_json::json;

use super::{browser::Browser, exec, hostile_calls, record, trails::EVENT};
use crate::user::User;

const DRAW: &str = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 2])\nplt.show()";
const SVG: &str = "class Shape:\n  def _repr_svg_(self): return '<svg onload=\"1\"/>'\nShape()";

#[test]
fn a_page_is_private_overwrites_nothing_and_has_no_markup_from_the_run() {
    let user = User::new();
    record(&user, &hostile_calls());
    assert_eq!(user.run(&["show", "run.recording", "--html", "page.html"]).ok(), "");
    assert_eq!(fs::metadata(user.path("page.html")).unwrap().permissions().mode() & 0o777, 0o600);
    let page = fs::read_to_string(user.path("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;document.title") && page.contains("&amp;lt;&lt;!--"));
    assert!(page.matches("<script").count() == 1 && !page.contains("<img"));

    let again = user.run(&["show", "run.recording", "--html", "run.recording"]);
    again.assert_refused(2, &["run.recording exists"]);
    assert_eq!(user.run(&["show", "run.recording", "--html"]).ok(), page);
}

#[test]
fn a_page_that_is_full_says_what_it_left_out() {
    let user = User::new();
    user.write("trail", format!("{EVENT}\n").repeat(20_009));
    let page = user.run(&["show", "trail", "--html"]).ok();
    assert_eq!(page.matches("<article").count(), 20_000);
    assert!(page.contains("The last 10 rows are left out"));
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn in_a_browser_it_searches_folds_shows_images_and_keeps_text_as_text() {
    if !machine_has("command -v chromium && python3 -c 'import matplotlib'") {
        return;
    }
    let user = User::new();
    let cells = [DRAW, SVG].map(|code| ("run_code", json!({ "code": code })));
    record(&user, &[&hostile_calls()[..], &cells, &[exec("seq 7000 7100")]].concat());
    user.run(&["show", "run.recording", "--html", "page.html"]).ok();
    let mut browser = Browser::open(&user.path("page.html"));
    let shows = |browser: &mut Browser, text: &str| {
        browser
            .evaluate("document.querySelector('main').innerText")
            .as_str()
            .unwrap()
            .contains(text)
    };

    assert!(shows(&mut browser, "</script><script>document.title='taken'</script><img src=x"));
    assert_eq!(browser.evaluate("document.querySelectorAll('script, svg, img').length"), 2);
    assert_eq!(browser.evaluate("document.images[0].naturalWidth > 100"), true);
    // Even a script that did get into the page would not run.
    let script = "Object.assign(document.createElement('script'), { text: 'document.title = 1' })";
    browser.evaluate(&format!("document.body.append({script})"));
    assert!(browser.evaluate("document.title").as_str().unwrap().starts_with("Recording of"));

    assert!(shows(&mut browser, "seq 7000") && !shows(&mut browser, "7049\n7050"));
    browser.click("#unfold");
    assert!(shows(&mut browser, "7049\n7050"));
    browser.click("#fold");
    assert!(!shows(&mut browser, "7049\n7050") && !shows(&mut browser, "\"command\""));
    browser.click("summary");
    assert_eq!(browser.evaluate("document.querySelectorAll('details[open]').length"), 1);

    browser.type_into("#search", "7050");
    assert!(shows(&mut browser, "7049\n7050") && !shows(&mut browser, "cat hostile"));
    assert_eq!(browser.evaluate("CSS.highlights.get('found').size > 0"), true);
    browser.type_into("#search", "PLT.PLOT([1");
    assert!(shows(&mut browser, "plt.plot([1, 4, 2])") && !shows(&mut browser, "seq 7000"));
    browser.type_into("#search", "");
    assert!(shows(&mut browser, "seq 7000") && !shows(&mut browser, "7049\n7050"));
    browser.click("#problems");
    assert!(shows(&mut browser, "read_file") && !shows(&mut browser, "seq 7000"));
}
