//! Expiry and renaming.

use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{AsyncStore, ManualClock, Store};
use rustix::process::Signal;

use crate::embedded::converse;
use crate::support::{ANY_PORT, Served, serve};

#[tokio::test]
async fn a_filter_goes_at_its_time_and_a_window_need_not_renew() {
    let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_000_000));
    let store = AsyncStore::from_sync(Store::options().clock(&clock).open_temporary().unwrap());
    converse(&store.unwrap(), move |client| {
        client.send("MULTI\nBF.ADD f a\nEXPIRE f 100\nEXEC\n").unwrap();
        assert_eq!([(); 4].map(|()| client.reply().unwrap())[3], "[:1, :1]");
        client.call("BF.INSERT once WINDOW 60 NORENEW ITEMS a");
        client.call("BF.INSERT renewed WINDOW 60 ITEMS a");
        let mut after = |millis, commands: &str| {
            clock.advance(Duration::from_millis(millis));
            commands.split('|').map(|command| client.call(command)).collect::<String>()
        };
        assert_eq!(after(50_000, "TTL f|BF.ADD once a|BF.ADD renewed a"), ":50:0:0");
        assert_eq!(after(49_999, "PTTL f|BF.ADD once a|BF.ADD renewed a"), ":1:1:0");
        assert_eq!(after(1, "TTL f|EXISTS f|BF.EXISTS f a|DBSIZE|DEL f"), ":-2:0:0:2:0");
        assert_eq!(after(0, "BF.ADD f a|TTL f"), ":1:-1");
        assert_eq!(after(0, "BF.INFO renewed FILTERS|BF.INFO renewed CAPACITY"), "[:1][:100]");
        assert!(after(0, "EXPIRE f 999999999999").contains("year 9999"));
    })
    .await;
}

#[test]
fn a_rename_and_an_expiry_time_survive_a_kill() {
    let dir = tempfile::tempdir().unwrap();
    let mut served = Served::start(&mut serve(dir.path(), ANY_PORT));
    for command in ["BF.ADD f a", "EXPIREAT f 4000000000", "RENAME f g"] {
        served.client().call(command);
    }
    served.stop(Signal::KILL);
    let served = Served::start(&mut serve(dir.path(), ANY_PORT));
    let replies = ["EXISTS f", "BF.EXISTS g a", "EXPIRETIME g"].map(|it| served.client().call(it));
    assert_eq!(replies, [":0", ":1", ":4000000000"]);
}

#[test]
fn a_key_in_both_lists_is_never_absent_while_one_is_renamed_over_the_other() {
    let served = Served::new(&[]);
    let (mut writer, mut reader) = (served.client(), served.client());
    writer.call("BF.ADD live a");
    thread::scope(|scope| {
        let swapping = scope.spawn(|| {
            for _ in 0..20 {
                writer.send("BF.ADD next a\nRENAME next live\n".repeat(500)).unwrap();
                assert!((0..1000).all(|_| !writer.reply().unwrap().starts_with('-')));
            }
        });
        while !swapping.is_finished() {
            reader.send("BF.EXISTS live a\n".repeat(1000)).unwrap();
            for _ in 0..1000 {
                assert_eq!(reader.reply().unwrap(), ":1");
            }
        }
    });
}
