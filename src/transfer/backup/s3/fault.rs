//! Why a request failed: whether to try again, and what to tell the user.
//!
//! object_store gives the status and the body of an answer only as text.

use std::error::Error;

use object_store::client::HttpError;

pub(super) struct Fault(pub object_store::Error);

impl Fault {
    fn causes(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        std::iter::successors(Some(&self.0 as &dyn Error), |&error| error.source())
    }

    /// The innermost cause, which holds no URL.
    pub fn root(&self) -> String {
        self.causes().last().map(ToString::to_string).unwrap_or_default()
    }

    /// Such as "503 Service Unavailable".
    fn status(&self) -> Option<String> {
        Some(self.root().split_once("status code: ")?.1.split_once(':')?.0.into())
    }

    fn element(&self, name: &str) -> Option<String> {
        Some(self.root().split_once(&format!("<{name}>"))?.1.split_once('<')?.0.into())
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.element("Code").as_deref() == Some(code)
    }

    /// A conditional put found its name taken. object_store reports a 409 alike, but that only
    /// says that another request was under way, which may yet fail.
    pub fn is_taken(&self) -> bool {
        matches!(self.0, object_store::Error::AlreadyExists { .. }) && !self.may_pass()
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.0, object_store::Error::NotFound { .. })
    }

    /// No connection came about.
    pub fn is_unreachable(&self) -> bool {
        self.causes().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect)
    }

    fn is_unanswered(&self) -> bool {
        self.causes().any(|cause| cause.is::<HttpError>())
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        let status = self.status().and_then(|status| status.get(..3)?.parse().ok());
        // These codes can come with a status of 200 or 400 too.
        let codes = ["InternalError", "SlowDown", "RequestTimeout"];
        self.is_unanswered()
            || matches!(status, Some(408 | 409 | 429 | 500 | 502..=599))
            || codes.into_iter().any(|code| self.has_code(code))
    }

    /// What went wrong, and what to check. `advice` is for when no server has answered.
    pub fn explain(&self, advice: &str) -> String {
        const WRONG_REGION: &str = "the bucket is in another region; set AWS_REGION";
        if self.is_unanswered() {
            return format!("{} ({advice})", self.root());
        }
        // The body of a redirect is dropped.
        if self.root().starts_with("Received redirect") {
            return format!("{WRONG_REGION} (a redirect)");
        }
        let Some(code) = self.element("Code") else {
            let answered = |status| format!("the server answered {status}");
            return self.status().map_or_else(|| self.root(), answered);
        };
        let message = self.element("Message").unwrap_or_default();
        let meaning = match code.as_str() {
            "NoSuchBucket" => "the bucket does not exist; create it, or check its name",
            "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken" => {
                "the credentials were refused; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            }
            "AccessDenied" => "access was denied; check the credentials and what they may do",
            "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" => WRONG_REGION,
            _ if message.contains("Object Lock") => {
                "a bucket with Object Lock needs checksums; set AWS_CHECKSUM_ALGORITHM=SHA256"
            }
            _ => &message,
        };
        format!("{meaning} ({code})")
    }
}
