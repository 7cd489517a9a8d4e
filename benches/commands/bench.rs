//! Running a command in a scratch directory, and what it cost.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fmt, fs};

const BINARY: &str = env!("CARGO_BIN_EXE_everbloom");

pub struct Bench(tempfile::TempDir);

#[derive(Clone, Copy)]
pub struct Cost {
    seconds: f64,
    peak_mib: f64,
}

impl Bench {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Empties the directory, so that no command pays for the writes of the one before.
    pub fn clear(&self) {
        fs::remove_dir_all(self.0.path()).unwrap();
        fs::create_dir(self.0.path()).unwrap();
        self.output("sync -f .");
    }

    /// What a shell script prints. `everbloom` in it is the binary under test.
    pub fn output(&self, script: &str) -> String {
        let binaries = Path::new(BINARY).parent().unwrap().display();
        let output = Command::new("bash")
            .args(["-ec", script])
            .current_dir(self.0.path())
            .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()))
            .env("LC_ALL", "C")
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// One command, with shell redirections.
    pub fn run(&self, command: &str) -> Cost {
        let start = Instant::now();
        self.output(&format!("{{ /usr/bin/time -f %M -o peak {command}; }} > /dev/null"));
        let seconds = start.elapsed().as_secs_f64();
        let peak_kib: f64 =
            fs::read_to_string(self.0.path().join("peak")).unwrap().trim().parse().unwrap();
        Cost { seconds, peak_mib: peak_kib / 1024.0 }
    }

    /// The seconds that the binary takes with no shell around it, for commands too short for `run`.
    pub fn time(&self, arguments: &[&str]) -> f64 {
        let start = Instant::now();
        let status = Command::new(BINARY).args(arguments).stdout(Stdio::null()).status().unwrap();
        assert!(status.success(), "{arguments:?}");
        start.elapsed().as_secs_f64()
    }
}

impl Cost {
    pub fn median<const N: usize>(costs: [Self; N]) -> Self {
        Self {
            seconds: median(costs.map(|cost| cost.seconds)),
            peak_mib: median(costs.map(|cost| cost.peak_mib)),
        }
    }

    /// The ratios of time and of memory.
    pub fn over(self, other: Self) -> (f64, f64) {
        (self.seconds / other.seconds, self.peak_mib / other.peak_mib)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8.3} s {:7.1} MiB", self.seconds, self.peak_mib)
    }
}

pub fn median<const N: usize>(mut values: [f64; N]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[N / 2]
}
