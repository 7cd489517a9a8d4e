//! Stores on real hosts: beside other programs' files, and under several users.

use std::os::unix::fs::MetadataExt;

use crate::support::{BINARY, Scratch};

/// `service` owns the store. `admin` is in its directory's group, which `service` is not.
const USERS: &str = "service() { setpriv --reuid 4001 --regid 4001 --clear-groups ./e \"$@\"; }
    admin() { setpriv --reuid 4002 --regid 4002 --groups 4100 ./e \"$@\"; }";

/// A scratch directory that other users can enter and run the binary in, but not list. `None`
/// unless this process may become them.
fn shared() -> Option<Scratch> {
    let dir = Scratch::new();
    let probe = dir.shell("setpriv --reuid 4001 --regid 4001 --clear-groups true && echo yes");
    if probe.stdout() != "yes\n" {
        assert!(std::env::var_os("CI").is_none() || dir.path(".").metadata().unwrap().uid() != 0);
        eprintln!("skipped: only root can act as other users");
        return None;
    }
    dir.shell(&format!("chmod 711 .; ln {BINARY:?} e || cp {BINARY:?} e")).ok();
    Some(dir)
}

#[test]
fn what_other_programs_leave_stops_no_store_or_backup_and_anything_else_is_named() {
    let dir = Scratch::new();
    dir.shell("for d in s b r; do mkdir -p $d/{.snapshot,@eaDir,lost+found}; touch $d/{.DS_Store,._x,Thumbs.db}; done").ok();
    for verb in ["add s f -k a", "backup s b", "restore b r", "verify r", "check r f -k a"] {
        dir.run(verb).ok();
    }
    assert!(dir.path("r/.DS_Store").exists());

    dir.shell("mkdir t; touch t/.keep t/notes.txt").ok();
    for verb in ["add t f -k a", "backup s t", "restore b t"] {
        dir.run(verb).fails("notes.txt");
    }
}

#[test]
fn root_leaves_a_services_store_usable() {
    let Some(dir) = shared() else { return };
    let script = "install -d -o 4001 -g 4001 -m 700 s r b home
        service add s f -k a --keep-digests; service add s f -k b; service backup s b
        umask 077
        everbloom compact s; everbloom add s f -k c; everbloom backup s b
        everbloom restore b r; everbloom restore b home/r
        for store in s r home/r; do
            service add $store f -k d; service verify $store >&2
        done
        service backup s b
        find s r b home ! -user 4001 -o ! -group 4001";
    let run = dir.shell(&format!("{USERS}\n{script}")).ok();
    assert!(!run.stdout().lines().any(|line| line.contains('/')), "{}", run.stdout());
}

#[test]
fn a_member_of_the_directorys_group_does_upkeep_with_or_without_the_service() {
    let Some(dir) = shared() else { return };
    for (mode, umask) in [("770", "077"), ("2770", "077"), ("775", "022")] {
        let script = format!(
            "rm -rf s keys; install -d -o 4001 -g 4100 -m {mode} s; umask {umask}
            service add s f -k a --keep-digests
            admin add s f -k b; admin compact s
            mkfifo keys
            service add s f < keys & exec 3> keys
            until everbloom inspect s --json | grep -q '\"writer\": \"process'; do kill -0 $!; sleep 0.05; done
            admin compact s; admin snapshot create s beside; admin verify s
            echo c >&3; exec 3>&-; wait $!
            service check s f -k a -k b -k c --count"
        );
        assert!(dir.shell(&format!("{USERS}\n{script}")).ok().stdout().ends_with("\n3\n"));
    }
}

#[test]
fn a_lock_that_is_a_link_does_not_empty_its_target() {
    let dir = Scratch::new();
    dir.run("add s f -k a").ok();
    dir.shell("echo precious > other; ln -sf ../other s/LOCK").ok();
    dir.run("compact s").fails("s/LOCK");
    dir.shell("cat other").prints("precious\n");
}
