//! The options of `serve` that set up the server itself.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use clap::Arg;
use clap::builder::BoolishValueParser;
use everbloom::ServerOptions;

use crate::console::failure::{Failure, Result};
use crate::options::{Given, parse};

/// Lets a variable stand for an option: `EVERBLOOM_MAX_REQUEST` for `--max-request`.
pub fn with_variable(option: Arg) -> Arg {
    let Some(long) = option.get_long() else { return option };
    let name = format!("EVERBLOOM_{}", long.to_uppercase().replace('-', "_"));
    // Templates for containers leave a variable empty to unset it.
    if env::var_os(&name).is_none_or(|value| value.is_empty()) {
        return option;
    }
    let option = option.env(name).hide_env(true);
    if option.get_action().takes_values() {
        option
    } else {
        option.value_parser(BoolishValueParser::new())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// A file that holds the password for clients [default: $EVERBLOOM_PASSWORD, or none]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// The same for a password that can only read [default: $EVERBLOOM_READ_PASSWORD, or none]
    #[arg(long, value_name = "FILE")]
    read_password_file: Option<PathBuf>,

    /// Take only TLS connections, with this PEM certificate and its chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Access {
    pub fn apply(&self, mut options: ServerOptions) -> Result<ServerOptions> {
        let write = password(self.password_file.as_deref(), "EVERBLOOM_PASSWORD")?;
        let read = password(self.read_password_file.as_deref(), "EVERBLOOM_READ_PASSWORD")?;
        options =
            options.given(write, ServerOptions::password).given(read, ServerOptions::read_password);
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            options = options.tls(certificate, key);
        }
        Ok(options)
    }
}

/// An empty variable is a password, and is refused: a secret that failed to load opens no door.
fn password(file: Option<&Path>, variable: &str) -> Result<Option<Vec<u8>>> {
    let Some(path) = file else { return Ok(env::var_os(variable).map(OsStringExt::into_vec)) };
    let text = fs::File::open(path).and_then(|file| {
        io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(io::Read::take(file, 1 << 16)))
    });
    let text = text.map_err(|error| {
        Failure::new(format_args!("cannot read the password from {}: {error}", path.display()))
    })?;
    Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The most clients at once [default: 10,000]
    #[arg(long, value_name = "N", value_parser = parse::count, hide_short_help = true)]
    max_connections: Option<u64>,

    /// The largest request or transaction [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes, hide_short_help = true)]
    max_request: Option<u64>,

    /// The most replies that one client may leave unread [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes, hide_short_help = true)]
    max_replies: Option<u64>,

    /// The most that all clients together may hold in buffers [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes, hide_short_help = true)]
    max_buffers: Option<u64>,

    /// The largest capacity that a client may reserve [default: 1,073,741,824]
    #[arg(long, value_name = "N", value_parser = parse::count, hide_short_help = true)]
    max_capacity: Option<u64>,

    /// How long a client may stall in a request, on its replies or before AUTH [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = parse::duration, hide_short_help = true)]
    stall_timeout: Option<Duration>,
}

impl Limits {
    pub fn apply(&self, options: ServerOptions) -> ServerOptions {
        let size = |limit: u64| limit.try_into().unwrap_or(usize::MAX);
        options
            .given(self.max_connections.map(size), ServerOptions::max_connections)
            .given(self.max_request.map(size), ServerOptions::max_request_bytes)
            .given(self.max_replies.map(size), ServerOptions::max_reply_bytes)
            .given(self.max_buffers.map(size), ServerOptions::max_buffer_bytes)
            .given(self.max_capacity, ServerOptions::max_capacity)
            .given(self.stall_timeout, ServerOptions::stall_timeout)
    }
}
