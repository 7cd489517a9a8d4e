//! Filters whose items are documents.

use crate::support::{Client, Served, encode};

/// The words of a command are parted by `|`.
fn call(client: &mut Client, command: &str) -> String {
    client.send(encode(command.split('|'))).unwrap();
    client.reply().unwrap()
}

#[test]
fn the_bloom_commands_take_documents() {
    let served = Served::new(&["--max-capacity", "10000"]);
    let mut client = served.client();
    for (command, reply) in [
        ("BF.RESERVE|pages|1e-9|100|SIMILAR|0.8|WINDOW|3600", "+OK"),
        ("BF.MADD|pages|A fox ran.|a FOX, ran|A dog ran.", "[:1, :0, :1]"),
        ("BF.ADD|pages|a dog ran", ":0"),
        ("BF.MEXISTS|pages|a fox ran!|a cat ran", "[:1, :0]"),
        ("BF.EXISTS|pages|A DOG RAN", ":1"),
        ("BF.CARD|pages", ":2"),
        ("BF.DEL|pages|a dog ran", "-ERR filter \"pages\" holds documents"),
        ("BF.INSERT|pages|SIMILAR|0.9|ITEMS|x", "-ERR filter \"pages\" has similar 0.8"),
        ("BF.INSERT|tests|NGRAMS|2|ITEMS|a b c d|c d e f", "[:1, :1]"),
        ("BF.INSERT|tests|OVERLAP|0|ITEMS|e f g h|x y z", "[:0, :1]"),
        ("BF.EXISTS|tests|y z p q", ":0"),
        ("BF.RESERVE|small|1e-9|2|SIMILAR|0.8|NONSCALING", "+OK"),
        ("BF.MADD|small|one|two|three", "[-ERR non scaling filter is full]"),
        ("BF.MADD|small|one|two", "[:1, :1]"),
        ("BF.ADD|small|three", "-ERR non scaling filter is full"),
        ("BF.RESERVE|bad|1e-9|100|SIMILAR", "-ERR bad similarity"),
        ("BF.RESERVE|bad|1e-9|100|SIMILAR|0.8|NGRAMS|5", "-ERR similar and ngrams"),
        ("BF.RESERVE|bad|1e-9|1000|SIMILAR|0.8", "-ERR so many documents have 16000 keys"),
    ] {
        let got = call(&mut client, command);
        assert!(got.starts_with(reply), "{command}: {got}");
    }
}
