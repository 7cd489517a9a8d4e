//! The client's settings: those given in code, over the `AWS_` variables.

use std::collections::HashMap;
use std::time::Duration;

use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

const TIMEOUT_DEFAULT: Duration = Duration::from_secs(30);

const EXPORT: &str =
    "set the variables that `aws configure export-credentials --format env` prints";

/// Settings that decide one thing between them. Code that gives one has decided it.
const RIVALS: [&[Key]; 2] = [&[Key::Endpoint, Key::S3Endpoint], &[Key::Region, Key::DefaultRegion]];
/// The ways to get credentials, each with the setting that chooses it first.
const CREDENTIALS: [&[Key]; 5] = [
    &[Key::SecretAccessKey, Key::AccessKeyId, Key::Token],
    &[Key::RoleArn, Key::WebIdentityTokenFile],
    &[Key::ContainerCredentialsRelativeUri],
    &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    &[Key::SkipSignature],
];

/// None of the values is empty.
pub(super) struct Settings(HashMap<Key, String>);

impl Settings {
    /// The error names the setting that cannot be used.
    pub fn new(in_code: &[(String, String)]) -> Result<Self, String> {
        let mut given = HashMap::new();
        for (name, value) in in_code {
            let key =
                name.to_ascii_lowercase().parse::<Key>().map_err(|error| error.to_string())?;
            given.insert(key, value.clone());
        }
        let mut all = environment();
        all.retain(|&key, _| !given.keys().any(|&chosen| displaces(chosen, key)));
        all.extend(given);
        all.retain(|_, value| !value.is_empty());
        let settings = Self(all);
        settings.validate()?;
        settings.check_credentials()?;
        Ok(settings)
    }

    fn validate(&self) -> Result<(), String> {
        if let Some(endpoint) = self.endpoint() {
            let url = reqwest::Url::parse(endpoint);
            if !url.is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
                return Err(format!("AWS_ENDPOINT_URL {endpoint:?} is not an http(s) URL"));
            }
        }
        // Such a value cannot go into a request. It is often a line ending that came along.
        for key in RIVALS.concat().into_iter().chain([Key::AccessKeyId, Key::Token]) {
            if self.0.get(&key).is_some_and(|value| !value.chars().all(|c| c.is_ascii_graphic())) {
                let name = key.as_ref().to_ascii_uppercase();
                return Err(format!("{name} holds a space, a line ending or the like"));
            }
        }
        Ok(())
    }

    /// The client passes over a way to get credentials that it cannot follow, and takes the machine's
    /// own role: another identity than the one that was meant.
    fn check_credentials(&self) -> Result<(), String> {
        let has = |key: &Key| self.0.contains_key(key);
        if has(&Key::AccessKeyId)
            || has(&Key::SecretAccessKey)
            || CREDENTIALS.iter().any(|way| way.iter().all(has))
        {
            return Ok(());
        }
        let name = |key: Key| key.as_ref().to_ascii_uppercase();
        for (given, needed) in [
            (Key::RoleArn, Key::WebIdentityTokenFile),
            (Key::WebIdentityTokenFile, Key::RoleArn),
            (Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile),
        ] {
            if has(&given) {
                let (given, needed) = (name(given), name(needed));
                return Err(format!("{given} works only with {needed}; set that too, or {EXPORT}"));
            }
        }
        if std::env::var_os("AWS_PROFILE").is_some_and(|profile| !profile.is_empty()) {
            return Err(format!("profiles are not read; unset AWS_PROFILE, or {EXPORT}"));
        }
        Ok(())
    }

    fn endpoint(&self) -> Option<&str> {
        self.0.get(&Key::S3Endpoint).or(self.0.get(&Key::Endpoint)).map(String::as_str)
    }

    /// The limit on one try of a request. The builder refuses a value that is not a time.
    pub fn timeout(&self) -> Duration {
        let given = self.0.get(&Key::Client(ClientConfigKey::Timeout));
        given.and_then(|text| humantime::parse_duration(text).ok()).unwrap_or(TIMEOUT_DEFAULT)
    }

    /// What to check when no server has answered.
    pub fn advice(&self) -> String {
        let check = if self.0.contains_key(&Key::AccessKeyId) {
            "check AWS_ENDPOINT_URL and the network"
        } else {
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, unless this machine has a role"
        };
        format!("{} gave no answer; {check}", self.endpoint().unwrap_or("AWS"))
    }

    pub fn builder(&self) -> AmazonS3Builder {
        let mut builder = AmazonS3Builder::new();
        for (&key, value) in &self.0 {
            builder = builder.with_config(key, value);
        }
        builder.with_allow_http(self.endpoint().is_some_and(|url| url.starts_with("http://")))
    }
}

/// An empty variable is left out here already, since two names can stand for one setting.
fn environment() -> HashMap<Key, String> {
    let mut found = HashMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with("AWS_")
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            found.insert(key, value.to_owned());
        }
    }
    found
}

/// Whether giving `chosen` in code rules out the environment's `other`.
fn displaces(chosen: Key, other: Key) -> bool {
    let are_rivals = RIVALS.iter().any(|keys| keys.contains(&chosen) && keys.contains(&other));
    let chooses_credentials =
        chosen != Key::SkipSignature && CREDENTIALS.iter().any(|way| way[0] == chosen);
    let is_another_way = CREDENTIALS.iter().any(|way| way[0] != chosen && way.contains(&other));
    // A token is good only with the secret that it was issued with.
    are_rivals || (chooses_credentials && (is_another_way || other == Key::Token))
}
