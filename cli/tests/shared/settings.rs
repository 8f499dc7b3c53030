//! Secrets, credentials and mistakes in the settings.

use optd_harness::servers::{ESCAPED_PASSWORD, PASSWORD};

use crate::*;

#[test]
fn only_writers_with_the_secret_are_believed() {
    let server = Server::redis();
    let reader = |secret| Machine::reader(&server).with("OPTD_REMOTE_SECRET", secret);
    for theirs in ["", "theirs"] {
        Machine::new(&server.url).with("OPTD_REMOTE_SECRET", theirs).publish(CHAIN).optd(&["doctor"]);
        let ours = reader("ours");
        assert!(ours.build(CHAIN).rebuilt("main") && ours.count("hits") == 0);
        assert!(ours.optd(&["status"]).contains("another remote_secret"));
        assert!(ours.optd(&["doctor"]).contains("only equal secrets share results"));
        assert!(reader(theirs).build(CHAIN).rebuilt.is_empty());
    }
}

#[test]
fn credentials_are_never_shown() {
    with_each_server(|server| {
        let wrong = server.url.replace(ESCAPED_PASSWORD, "hunter3");
        for (url, works) in [(&server.url, true), (&wrong, false)] {
            let machine = Machine::new(url).with("OPTD_REMOTE_SECRET", "hunter4").with("OPTD_LOG_LEVEL", "trace");
            machine.build(CHAIN);
            assert_eq!(machine.wait_for_uploads().is_empty(), works);
            let (diagnosis, is_healthy) = machine.attempt(&["doctor"]);
            let is_refusal = ["401", "403", "WRONGPASS"].iter().any(|word| diagnosis.contains(word));
            assert!(is_healthy == works && (works || is_refusal), "{diagnosis}");
            let shown =
                machine.shell("optd status; optd status --json; optd config; optd config --json; cat instance/state/*");
            let shown = shown + &diagnosis;
            assert!(shown.contains("127.0.0.1") && !shown.contains("hunter") && !shown.contains("TEAMKEY"), "{shown}");
        }
    });
}

#[test]
fn a_mistake_in_the_config_is_located_but_not_quoted() {
    let machine = Machine::new("").with("OPTD_REMOTE_TIMEOUT", "");
    for (line, advice) in [
        ("remote = redis://:hunter2@host", "config.toml:2"),
        ("remote_secret = \"hunter2", "config.toml:2"),
        ("remote_secert = \"hunter2\"", "expected one of"),
        ("remote = \"redis://:hunter/2@host\"", "percent-encoded"),
        ("remote_mode = \"write\"", "expected read-write or read-only"),
        ("remote_timeout = 0", "config.toml:2: remote_timeout"),
    ] {
        machine.write("instance/config.toml", format!("jobs = 1\n{line}\n"));
        let (text, success) = machine.attempt(&["config"]);
        assert!(!success && text.contains(advice) && !text.contains("hunter"), "{line}: {text}");
    }
}

#[test]
fn a_remote_that_is_turned_off_is_not_touched_and_a_stale_daemon_is_pointed_out() {
    let server = Server::redis();
    let machine = Machine::new("off");
    machine.write("instance/config.toml", format!("remote = \"{}\"", server.url));
    machine.publish(CHAIN).optd(&["doctor"]);
    let sockets = machine.shell(&format!("ls -l /proc/{}/fd; cat /proc/net/unix", machine.json(&["status"])["pid"]));
    let inodes = sockets.split("socket:[").skip(1).filter_map(|rest| rest.split(']').next());
    assert!(inodes.into_iter().all(|inode| sockets.contains(&format!(" {inode}"))), "{sockets}");
    assert_eq!((server.proxy.connections(), machine.remote()), (0, Value::Null));

    let machine = machine.with("OPTD_REMOTE", "");
    assert!(machine.wait_for_uploads().contains("`optd stop`") && machine.optd(&["doctor"]).contains("`optd stop`"));
}

#[test]
fn tls_needs_a_certificate_that_is_trusted() {
    let (server, stranger) = (Server::webdav_with_tls(), Server::webdav_with_tls());
    let trusting =
        |issuer: &Server| Machine::new(&server.url).with("SSL_CERT_FILE", issuer.path("cert.pem").to_str().unwrap());
    trusting(&stranger).assert_fails(&["doctor"], "certificate");
    trusting(&server).publish(CHAIN);
    assert!(trusting(&server).build(CHAIN).rebuilt.is_empty());
}

#[test]
fn s3_uses_the_environments_credentials_only_when_told_to() {
    // nginx stands in for S3 here, since all that matters is whether a request is signed.
    let server = Server::webdav();
    let url = format!("s3://open?endpoint=http://127.0.0.1:{}", server.proxy.port);
    let signers = |url: &str| {
        let machine = Machine::new(url).with("OPTD_REMOTE_MODE", "read-only");
        machine.with("AWS_ACCESS_KEY_ID", "TEAMKEY").with("AWS_SECRET_ACCESS_KEY", PASSWORD).optd(&["doctor"]);
        std::fs::read_to_string(server.path("authorization.log")).unwrap()
    };
    assert!(signers(&url).lines().all(|line| line == "-"));
    assert!(signers(&format!("{url}&credentials=env")).contains("Credential=TEAMKEY/"));
    let unset = Machine::new(&format!("{url}&credentials=env")).with("AWS_ACCESS_KEY_ID", "");
    unset.assert_fails(&["doctor"], "set AWS_ACCESS_KEY_ID");
}

/// A reader of nginx's `/open` that looks for credentials only in its own folder.
fn ambient_reader(server: &Server, command: &str) -> Machine {
    let place = format!("http://127.0.0.1:{}", server.proxy.port);
    let mut machine = Machine::new(&format!("s3://open?endpoint={place}&credentials=ambient"));
    machine.write("config", format!("[default]\ncredential_process = {command}\n"));
    let [home, config] = ["", "config"].map(|name| machine.path(name).display().to_string());
    for (name, value) in [
        ("OPTD_REMOTE_MODE", "read-only"),
        ("HOME", &home),
        ("AWS_CONFIG_FILE", &config),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &format!("{place}/metadata")),
        ("AWS_ENDPOINT_URL", &format!("{place}/moved")),
    ] {
        machine = machine.with(name, value);
    }
    machine
}

#[test]
fn a_credential_process_signs_and_its_failure_is_not_made_good_by_the_machines_role() {
    let server = Server::webdav();
    let log = |name| std::fs::read_to_string(server.path(name)).unwrap();
    let answer = server.path("answer.json");
    let machine = ambient_reader(&server, &format!("cat \"{}\"", answer.display()));
    machine.assert_fails(&["doctor"], "credential");
    assert_eq!([log("access.log"), log("authorization.log")], ["", ""]);

    let credentials = serde_json::json!({ "Version": 1, "AccessKeyId": "PROCESSKEY", "SecretAccessKey": PASSWORD });
    std::fs::write(answer, credentials.to_string()).unwrap();
    machine.build(CHAIN);
    assert_eq!((machine.count("errors"), log("access.log").as_str()), (0, ""));
    let signers = log("authorization.log");
    assert!(!signers.is_empty() && signers.lines().all(|line| line.contains("Credential=PROCESSKEY/")), "{signers}");
}

#[test]
fn a_profile_without_credentials_leads_on_to_the_machines_role() {
    let server = Server::webdav();
    let machine = ambient_reader(&server, "false");
    machine.write("config", "[default]\n");
    machine.assert_fails(&["doctor"], "credential");
    optd_harness::eventually("the metadata service is asked", || {
        std::fs::read_to_string(server.path("access.log")).unwrap().contains("PUT /metadata/latest/api/token")
    });
}
