//! What only a disk under the test's control can show.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::Server;
use crate::api::asynchronous::tests::{count, open, runtime};
use crate::storage::disk::simulated::{Action, SimulatedDisk};

#[test]
fn a_pipeline_shares_one_sync_which_comes_before_its_replies() {
    let (disk, runtime) = (SimulatedDisk::new(5), runtime());
    let store = runtime.block_on(open(&disk));
    let server = runtime.block_on(Server::bind("127.0.0.1:0")).unwrap();
    let mut client = TcpStream::connect(server.address()).unwrap();
    let pipeline: String = (0..50).map(|n| format!("BF.ADD f{n} a\nBF.EXISTS f{n} a\n")).collect();
    client.write_all(pipeline.as_bytes()).unwrap();
    let machine = disk.clone();
    let listening = runtime.spawn_blocking(move || {
        let mut replies = [0; 400];
        client.read_exact(&mut replies).unwrap();
        machine.cut_power();
        assert_eq!(replies, b":1\r\n".repeat(100).as_slice());
    });
    let serve = || runtime.block_on(server.run(&store, async { listening.await.unwrap() }));
    assert_eq!(count(&disk, |operation| operation.action == Action::SyncFile, serve), 1);

    let store = runtime.block_on(open(&disk));
    let holds = |n| store.as_sync().open_filter(&format!("f{n}")).unwrap().contains("a").unwrap();
    assert!((0..50).all(holds));
}
