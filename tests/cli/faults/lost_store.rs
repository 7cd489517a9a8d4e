//! A real writer whose directory or lock is taken from under it.

#![cfg(feature = "server")]

use rustix::process::Signal;

use crate::support::Scratch;
use crate::support::service::Service;

#[test]
fn no_write_is_acknowledged_once_the_store_is_gone() {
    for harm in ["rm -rf s", "mv s old; everbloom add s other -k x", "rm s/LOCK"] {
        let dir = Scratch::new();
        let mut service = Service::start(dir.command("serve s"));
        assert_eq!(service.call("BF.ADD f before"), ":1");
        // So that it adds no file while `rm` is at work.
        service.signal(Signal::STOP);
        dir.shell(harm).ok();
        let before = dir.files(".");
        service.signal(Signal::CONT);

        let reply = service.call("BF.ADD f after");
        assert!(reply.starts_with("-ERR") && reply.contains("was deleted, moved or"), "{reply}");
        assert!(service.info().contains("health:damaged"));
        assert_eq!(service.stop(Signal::TERM), Some(2));
        // Its marks may have been under way when it was stopped.
        let unmarked =
            |name: &String, _: &mut _| !name.ends_with(".log") && !name.ends_with(".synced");
        let [mut before, mut after] = [before, dir.files(".")];
        before.retain(unmarked);
        after.retain(unmarked);
        assert!(before == after, "{harm}");
    }
}

#[test]
fn a_writer_without_its_lock_leaves_the_next_one_alone() {
    for _ in 0..10 {
        let dir = Scratch::new();
        let mut service = Service::start(dir.command("serve s"));
        assert_eq!(service.call("BF.ADD f first"), ":1");
        std::fs::remove_file(dir.path("s/LOCK")).unwrap();
        let add = dir.command("add s f -k second").spawn().unwrap();
        assert_eq!(service.stop(Signal::TERM), Some(2));
        assert!(add.wait_with_output().unwrap().status.success());
        dir.run("verify s").ok();
        dir.run("check s f -k first -k second --count").ok().prints("2\n");
    }
}
