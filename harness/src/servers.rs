//! Real servers for the shared cache and the farm, each in a temporary folder and behind a [`Proxy`].
//!
//! All but SeaweedFS listen on a socket in their folder, so that no two tests can race for a port.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::{run, skip, stdout};

/// Every server asks for it. In a URL it is spelled [`ESCAPED_PASSWORD`].
pub const PASSWORD: &str = "hunter/2+x";
pub const ESCAPED_PASSWORD: &str = "hunter%2F2+x";

/// Killed when dropped.
pub struct Server {
    pub url: String,
    pub proxy: Proxy,
    command: Command,
    process: Option<Child>,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    folder: TempDir,
}

fn folder() -> TempDir {
    tempfile::Builder::new().prefix("optd-server-").tempdir().expect("a temporary folder")
}

fn folder_with_certificate() -> TempDir {
    let folder = folder();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=optd -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(Command::new("openssl").args(request.split_whitespace()).current_dir(&folder));
    folder
}

/// `http` goes into nginx's block of that name.
fn nginx_command(folder: &Path, http: &str) -> Command {
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
    let config = format!(
        "load_module /usr/lib/nginx/modules/ngx_http_dav_ext_module.so;
         daemon off; master_process off; pid pid; events {{}}
         http {{ {} access_log access.log; {http} }}",
        scratch.concat()
    );
    fs::write(folder.join("nginx.conf"), config).expect("a config");
    let mut command = Command::new("/usr/sbin/nginx");
    command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]);
    command
}

impl Server {
    fn on_socket(folder: TempDir, command: Command, url: impl FnOnce(u16) -> String) -> Self {
        let (socket, same) = (folder.path().join("socket"), folder.path().join("socket"));
        let proxy = Proxy::new(move || Ok(UnixStream::connect(&socket)?.into()));
        let is_ready = Box::new(move || UnixStream::connect(&same).is_ok());
        let mut server = Self { url: url(proxy.port), proxy, command, process: None, is_ready, folder };
        server.start();
        server
    }

    pub fn redis() -> Self {
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--unixsocket", "socket", "--save", "", "--requirepass", PASSWORD]);
        Self::on_socket(folder(), command, |port| format!("redis://:{ESCAPED_PASSWORD}@127.0.0.1:{port}/1"))
    }

    /// Objects are files below `files`. Besides the URL's `/cache` there are:
    ///
    /// - `/strict`, which wants its folders created, and `/frozen`, which refuses writes;
    /// - `/open`, which logs credentials to `authorization.log` instead of checking them;
    /// - `/whole`, `/streamed` and `/rangeless`, which ignore `Range`, give no length either, and refuse `Range`;
    /// - `/busy/429`, `/busy/503`, `/busy/slow-down`, `/busy/writes` and `/busy/for/SECONDS`, which turn requests down,
    ///   and log the time and the method of each to `busy.log`.
    pub fn webdav() -> Self {
        Self::nginx(folder(), "http", "listen unix:socket;")
    }

    /// Its certificate, which nobody has signed, is `cert.pem`.
    pub fn webdav_with_tls() -> Self {
        let folder = folder_with_certificate();
        Self::nginx(folder, "https", "listen unix:socket ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;")
    }

    fn nginx(folder: TempDir, scheme: &str, listen: &str) -> Self {
        let http = format!(
            "log_format authorization $http_authorization;
               log_format arrival '$msec $request_method';
               server {{ {listen} root files; auth_basic optd; auth_basic_user_file users;
                 location /cache {{ dav_methods PUT; create_full_put_path on; }}
                 location /strict {{ dav_methods PUT MKCOL; dav_ext_methods PROPFIND; }}
                 location /open {{ auth_basic off; access_log authorization.log authorization; }}
                 location /whole {{ dav_methods PUT; create_full_put_path on; max_ranges 0; }}
                 location /streamed {{ dav_methods PUT; create_full_put_path on; add_before_body /nothing; addition_types *; }}
                 location /nothing {{ return 200 ''; }}
                 location /rangeless {{ dav_methods PUT; create_full_put_path on; if ($http_range) {{ return 501; }} }}
                 location /busy {{ access_log busy.log arrival;
                   location /busy/429 {{ return 429; }}
                   location /busy/503 {{ return 503; }}
                   location /busy/slow-down {{ return 503 '<Error><Code>SlowDown</Code></Error>'; }}
                   location /busy/writes {{ if ($request_method = GET) {{ return 404; }} return 429; }}
                   location ~ ^/busy/for/([0-9]+) {{ add_header Retry-After $1 always; return 429; }} }}
                 location /frozen {{ alias files/cache; }} }}"
        );
        fs::write(folder.path().join("users"), format!("team:{{PLAIN}}{PASSWORD}\n")).expect("a list of users");
        fs::create_dir(folder.path().join("files")).expect("a folder");
        let command = nginx_command(folder.path(), &http);
        Self::on_socket(folder, command, |port| format!("{scheme}://team:{ESCAPED_PASSWORD}@127.0.0.1:{port}/cache"))
    }

    /// `buildbox-casd`, which runs two actions at once and keeps its blobs below `store`. Debian does not have it, so
    /// `OPTD_BUILDBOX` names its folder. `./dev` sets that.
    pub fn farm() -> Option<Self> {
        let Some(programs) = std::env::var_os("OPTD_BUILDBOX").filter(|path| !path.is_empty()).map(PathBuf::from)
        else {
            skip("the farm, because OPTD_BUILDBOX does not name the folder of buildbox-casd");
            return None;
        };
        let (folder, mut command) = (folder(), Command::new(programs.join("buildbox-casd")));
        command.arg(format!("--bind=unix:{}", folder.path().join("socket").display()));
        command.arg(format!("--buildbox-run={}", programs.join("buildbox-run").display()));
        command.args(["--jobs=2", "--reserved=1M"]).arg(folder.path().join("store"));
        Some(Self::on_socket(folder, command, |port| format!("grpc://127.0.0.1:{port}")))
    }

    /// TLS in front of a farm. It wants [`PASSWORD`] as a bearer token, and its own `cert.pem` and `key.pem` from the client too.
    pub fn gate(farm: &Self) -> Self {
        let folder = folder_with_certificate();
        let http = format!(
            "server {{ listen unix:socket ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
               ssl_client_certificate cert.pem; ssl_verify_client on; client_max_body_size 0;
               location / {{ if ($http_authorization != 'Bearer {PASSWORD}') {{ return 401; }} grpc_pass grpc://{}; }} }}",
            farm.socket_url()
        );
        let command = nginx_command(folder.path(), &http);
        Self::on_socket(folder, command, |port| format!("grpcs://127.0.0.1:{port}"))
    }

    /// The way to it that has no proxy.
    pub fn socket_url(&self) -> String {
        format!("unix:{}", self.path("socket").display())
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running server").id()
    }

    /// SeaweedFS, whose program is `weed`.
    pub fn s3(weed: &Path) -> Self {
        let folder = folder();
        let identity = serde_json::json!({ "identities": [{
            "name": "team",
            "credentials": [{ "accessKey": "TEAMKEY", "secretKey": PASSWORD }],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(folder.path().join("s3.json"), identity.to_string()).expect("a config");
        let mut command = Command::new(weed);
        let options = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
            -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=0 -s3 -s3.config=s3.json \
            -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock";
        command.args(options.split_whitespace()).env("HOME", folder.path());
        let mut reserved = Vec::new();
        for part in ["s3", "master", "volume", "filer"] {
            for option in ["port", "port.grpc"] {
                let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
                let address = listener.local_addr().expect("its address");
                command.arg(format!("-{part}.{option}={}", address.port()));
                reserved.push((address, listener));
            }
        }
        let address = reserved[0].0;
        drop(reserved);

        let proxy = Proxy::new(move || {
            let server = TcpStream::connect(address)?;
            server.set_nodelay(true).map(|()| server.into())
        });
        let put = move |path: &str| {
            let mut curl = Command::new("curl");
            curl.args(["--fail", "--noproxy", "*", "--max-time", "30", "--request", "PUT", "--data", ""]);
            curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("TEAMKEY:{PASSWORD}")]);
            curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", &format!("http://{address}/{path}")]);
            curl.output().expect("curl").status.success()
        };
        let is_ready = Box::new(move || TcpStream::connect(address).is_ok() && (put("cache") | put("cache/ready")));
        let url = format!("s3://TEAMKEY:{ESCAPED_PASSWORD}@cache/optd?endpoint=http://127.0.0.1:{}", proxy.port);
        let mut server = Self { url, proxy, command, process: None, is_ready, folder };
        server.start();
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns once it takes requests.
    pub fn start(&mut self) {
        _ = fs::remove_file(self.path("socket"));
        let log_path = self.path("log");
        let log = File::create(&log_path).expect("a log");
        let command = self.command.current_dir(&self.folder).stdout(log.try_clone().expect("a descriptor")).stderr(log);
        let process = self.process.insert(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")));
        let begun = Instant::now();
        while !(self.is_ready)() {
            let is_starting = matches!(process.try_wait(), Ok(None)) && begun.elapsed() < Duration::from_secs(120);
            assert!(is_starting, "{command:?} did not start: {}", fs::read_to_string(&log_path).unwrap_or_default());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Runs a command in the database that a Redis server's URL names.
    pub fn redis_cli(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("redis-cli");
        stdout(command.env("REDISCLI_AUTH", PASSWORD).args(["-n", "1", "-s"]).arg(self.path("socket")).args(arguments))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// SeaweedFS is not in Debian, so `OPTD_WEED` says where it is. `./dev soak` sets that.
pub fn weed() -> Option<PathBuf> {
    let weed = std::env::var_os("OPTD_WEED").filter(|path| !path.is_empty()).map(PathBuf::from);
    if weed.is_none() {
        skip("S3, because OPTD_WEED does not name SeaweedFS's weed");
    }
    weed
}
