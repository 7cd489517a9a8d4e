//! The bucket's own logic, on object storage in memory.

use std::time::Duration;

use object_store::memory::InMemory;

use super::*;

fn bucket(store: &Arc<InMemory>, prefix: &str, memory_limit: Option<u64>) -> Bucket {
    let client = Client::new(store.clone(), Duration::ZERO, String::new()).unwrap();
    let (url, prefix) = (format!("s3://bucket/{prefix}"), Path::from(prefix));
    let buffer_bytes = memory_limit.map_or(u64::MAX, |limit| limit / 8);
    Bucket { client, url, prefix, buffer_bytes, is_checked: false.into() }
}

fn read(bucket: &Bucket, name: &str) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    let mut sink = |bytes: &[u8]| {
        all.extend_from_slice(bytes);
        Ok(())
    };
    bucket.get(name, &mut sink).unwrap().then_some(all)
}

#[test]
fn objects_of_every_size_around_a_part_and_a_range_come_back_whole() {
    let all: Vec<u8> = (0..21u32 << 20).map(|i| (i % 251) as u8).collect();
    for memory_limit in [None, Some(8 << 20)] {
        let bucket = bucket(&Arc::default(), "p", memory_limit);
        for len in [1, PART_BYTES_MIN, PART_BYTES_MIN + 1, RANGE_BYTES, 20 << 20, 21 << 20] {
            let bytes = &all[..len as usize];
            bucket.put("x", len, &mut |sink| bytes.chunks(777_777).try_for_each(sink)).unwrap();
            assert!(read(&bucket, "x").unwrap() == bytes, "{len}");
        }
    }
}

#[test]
fn a_put_that_fails_midway_leaves_no_object() {
    let bucket = bucket(&Arc::default(), "p", None);
    for len in [100, 11 << 20] {
        let mut fill = |sink: Sink| sink(&vec![1; len]).and(Err(Error::Closed));
        assert!(matches!(bucket.put("x", len as u64, &mut fill), Err(Error::Closed)));
        assert_eq!(read(&bucket, "x"), None);
    }
}

#[test]
fn only_the_first_commit_of_a_name_counts() {
    let store = Arc::default();
    let (first, second) = (bucket(&store, "p", None), bucket(&store, "p", None));
    first.claim().and(second.claim()).unwrap();
    assert!(first.commit("v", b"first").unwrap());
    assert!(!second.commit("v", b"second").unwrap());
    assert_eq!(read(&second, "v").unwrap(), b"first");
}

#[test]
fn a_listing_keeps_to_its_prefix_and_starts_where_it_is_told() {
    let store = Arc::default();
    let (seen, neighbour) = (bucket(&store, "a/seen", None), bucket(&store, "a/seen2", None));
    for name in ["1", "2", "3"] {
        seen.commit(name, b"xy").and(neighbour.commit(name, b"z")).unwrap();
    }
    seen.remove(&["2", "missing"]).unwrap();
    assert_eq!(seen.list("").unwrap(), [("1".into(), 2), ("3".into(), 2)].into());
    assert_eq!(seen.list("1").unwrap(), [("3".into(), 2)].into());
}

#[tokio::test]
async fn a_bucket_may_be_used_and_dropped_inside_another_runtime() {
    assert!(bucket(&Arc::default(), "", None).commit("v", b"x").unwrap());
}
