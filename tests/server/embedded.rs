//! A service that runs the server on its own store.

use everbloom::{AsyncStore, FilterConfig, Server, Store};

use crate::support::{ANY_PORT, Client};

/// Serves `store` on the test's own single-threaded runtime for as long as `talk` takes.
pub async fn converse(store: &AsyncStore, talk: impl FnOnce(&mut Client) + Send + 'static) {
    let server = Server::bind(ANY_PORT).await.unwrap();
    let mut client = Client::connect(server.address()).unwrap();
    let talking = tokio::task::spawn_blocking(move || talk(&mut client));
    server.run(store, async { talking.await.unwrap() }).await;
}

#[tokio::test]
async fn clients_and_the_service_share_its_filters() {
    let dir = tempfile::tempdir().unwrap();
    let store = AsyncStore::open(dir.path()).await.unwrap();
    let urls =
        store.filter("urls", FilterConfig::new(1000, 1e-6).keep_digests(true)).await.unwrap();
    urls.insert("ours").await.unwrap();
    converse(&store, |client| assert_eq!(client.call("BF.MADD urls ours theirs"), "[:0, :1]"))
        .await;
    assert_eq!(urls.insert_many(&["theirs", "later"]).await.unwrap(), [false, true]);
}

#[tokio::test]
async fn a_read_only_store_reads_from_disk_and_refuses_writes() {
    let dir = tempfile::tempdir().unwrap();
    let writer = Store::open(dir.path()).unwrap();
    writer.filter("f", FilterConfig::new(1_000_000, 1e-6)).unwrap().insert("a").unwrap();
    writer.close().unwrap();
    let store = AsyncStore::open_read_only(dir.path()).await.unwrap();
    converse(&store, |client| {
        assert_eq!(client.call("BF.MEXISTS f a b"), "[:1, :0]");
        let writes = ["BF.ADD f a", "BF.MADD g b", "BF.INSERT f ITEMS b", "BF.RESERVE f 0.1 1"];
        for write in writes.into_iter().chain(["DEL f", "DEL missing", "FLUSHDB"]) {
            assert_eq!(client.call(write), "-READONLY the store is open read-only", "{write}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_add_makes_a_filter_again_that_the_service_has_just_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let store = AsyncStore::open(dir.path()).await.unwrap();
    let service = store.as_sync().clone();
    converse(&store, move |client| {
        std::thread::scope(|scope| {
            let dropping = scope.spawn(|| {
                for _ in 0..300 {
                    let _ = service.drop_filter("f");
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            let add = format!("BF.MADD f{}\n", " key".repeat(200));
            while !dropping.is_finished() {
                client.send(add.repeat(50)).unwrap();
                for _ in 0..50 {
                    let reply = client.reply().unwrap();
                    assert!(reply.starts_with('['), "{reply}");
                }
            }
        });
    })
    .await;
}

#[tokio::test]
async fn a_closed_store_is_an_error_and_never_absent() {
    let dir = tempfile::tempdir().unwrap();
    let store = AsyncStore::open(dir.path()).await.unwrap();
    store.filter("f", FilterConfig::default()).await.unwrap().insert("a").await.unwrap();
    store.close().await.unwrap();
    converse(&store, |client| {
        assert_eq!(client.call("BF.EXISTS f a"), "-ERR the store is closed");
        assert_eq!(client.call("BF.ADD f b"), "-ERR the store is closed");
    })
    .await;
}
