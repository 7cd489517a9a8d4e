//! In a process of its own, since all tests share the working directory.

use everbloom::{BackupOptions, FilterConfig, Store};

use crate::support::{Run, Scratch};

#[test]
fn a_store_stays_put_when_its_process_changes_directory() {
    if std::env::var_os("EVERBLOOM_TEST_CHILD").is_some() {
        let store = Store::open("s.db").unwrap();
        std::fs::create_dir("elsewhere").unwrap();
        std::env::set_current_dir("elsewhere").unwrap();
        store.filter("f", FilterConfig::default()).unwrap().insert("key").unwrap();
        store.backup("backup", &BackupOptions::new()).unwrap();
        return store.close().unwrap();
    }
    let (dir, mut child) =
        (Scratch::new(), std::process::Command::new(std::env::current_exe().unwrap()));
    child
        .arg("hosting::working_directory::")
        .env("EVERBLOOM_TEST_CHILD", "1")
        .current_dir(dir.path(""));
    Run::of(child.stdout(std::process::Stdio::piped()), b"").ok();
    dir.run("check s.db f --key key").ok();
    dir.run("restore elsewhere/backup copy.db").ok();
}
