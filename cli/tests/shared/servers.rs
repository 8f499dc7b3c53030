//! What HTTP allows a server: to do without ranges and lengths, and to turn requests down for a while.

use std::fs;

use optd_harness::eventually;

use crate::*;

#[test]
fn a_server_without_ranges_takes_uploads_that_build_on_earlier_ones() {
    let server = Server::webdav();
    for folder in ["/whole", "/streamed", "/rangeless"] {
        let url = server.url.replace("/cache", folder);
        let whole = Machine::new(&url).publish(CHAIN).count("entries_uploaded");
        let second = Machine::new(&url);
        let added = second.publish(EDITED).count("entries_uploaded");
        assert!(0 < added && added * 4 < whole && second.count("errors") == 0, "{folder}: {}", second.remote());
        assert!(Machine::new(&url).build(EDITED).rebuilt.is_empty(), "{folder}");
    }
}

/// Has `optd doctor` fail with `message`, and checks the server's log: each request's method, and the least time in
/// milliseconds since the one before.
fn assert_requests(url: impl Fn(&str) -> String, message: &str, expected: &[(&str, u64)]) {
    let server = Server::webdav();
    Machine::new(&url(&format!("http://127.0.0.1:{}/busy", server.proxy.port))).assert_fails(&["doctor"], message);
    let log = || fs::read_to_string(server.path("busy.log")).unwrap();
    eventually("the requests are logged", || log().lines().count() >= expected.len());
    let (log, mut before) = (log(), 0);
    assert_eq!(log.lines().count(), expected.len(), "{log}");
    for (line, (method, least)) in log.lines().zip(expected) {
        let time: u64 = line.strip_suffix(method).expect(&log).trim().replace('.', "").parse().unwrap();
        // nginx rounds its clock.
        assert!(time + 1 >= before + least, "{log}");
        before = time;
    }
}

#[test]
fn a_busy_server_is_given_more_and_more_time() {
    let reads = [("GET", 0), ("GET", 250), ("GET", 500)];
    assert_requests(|busy| format!("s3://slow-down?endpoint={busy}"), "SlowDown", &reads);
    assert_requests(|busy| format!("s3://429?endpoint={busy}"), "429", &reads);
    assert_requests(|busy| format!("{busy}/429"), "429", &reads);
    assert_requests(|busy| format!("{busy}/503"), "503", &reads);
    assert_requests(|busy| format!("{busy}/writes"), "429", &[("GET", 0), ("PUT", 0), ("PUT", 250), ("PUT", 500)]);
}

#[test]
fn retry_after_is_waited_for_unless_it_passes_the_timeout() {
    assert_requests(|busy| format!("{busy}/for/1"), "429", &[("GET", 0), ("GET", 1000), ("GET", 1000)]);
    assert_requests(|busy| format!("s3://3600?endpoint={busy}/for"), "429", &[("GET", 0)]);
}
