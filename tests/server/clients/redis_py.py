"""Uses a server through redis-py, over TLS.

The arguments are its loopback port, its certificate, and the protocol version.
"""

import sys

import redis

port, certificate, protocol = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])


def connect(password):
    return redis.Redis(
        host="127.0.0.1",
        port=port,
        password=password,
        protocol=protocol,
        ssl=True,
        ssl_ca_certs=certificate,
    )


def refusal(call, kind=redis.ResponseError):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("the call was not refused")


db = connect("writer")
bloom = db.bf()
urls = [f"https://example.com/{n}" for n in range(15_000)]

assert db.ping()
assert bloom.create("urls", 1e-9, 1000)
assert refusal(lambda: bloom.create("urls", 0.01, 10)) == "item exists"
info = bloom.info("urls")
if protocol == 2:
    assert (info["capacity"], info["insertedNum"], info["expansionRate"]) == (1000, 0, 2)
else:
    assert (info[b"Capacity"], info[b"Expansion rate"]) == (1000, 2)

assert bloom.add("urls", urls[0]) and not bloom.add("urls", urls[0])
assert bloom.madd("urls", *urls[:5000]) == [False] + [True] * 4999
for transaction, part in [(True, urls[5000:10_000]), (False, urls[10_000:])]:
    pipeline = db.pipeline(transaction=transaction)
    for url in part:
        pipeline.execute_command("BF.ADD", "urls", url)
    assert pipeline.execute() == [True] * 5000
assert bloom.mexists("urls", *urls, "other") == [True] * 15_000 + [False]
assert bloom.exists("urls", urls[-1]) and bloom.card("urls") == 15_000

answers = bloom.insert("small", ["a", "b", "c"], capacity=2, error=1e-9, noScale=True)
assert answers[:2] == [True, True] and "non scaling filter is full" in str(answers[2])
assert refusal(lambda: bloom.info("missing")) == "not found"

assert sorted(db.scan_iter()) == [b"small", b"urls"]
assert db.type("urls") == b"MBbloom--"
assert db.memory_usage("urls") > 15_000 and db.memory_usage("missing") is None
assert db.delete("small") == 1
assert db.info()["db0"]["keys"] == db.dbsize() == 1

# Windows, removal and cursors.
call = db.execute_command
assert call("BF.RESERVE", "recent", 1e-9, 100, "WINDOW", 3600)
assert call("BF.INSERT", "jobs", "KEEPDIGESTS", "CURSOR", "at", 7, "ITEMS", "a", "b") == [1, 1]
assert call("BF.CURSOR", "jobs", "at") == b"7" and call("BF.CURSOR", "jobs", "no") is None
assert call("BF.DEL", "jobs", "a", "c") == [True, False]
assert bloom.mexists("jobs", "a", "b") == [False, True]

assert call("BF.RESERVE", "alerts", 1e-9, 100, "WINDOW", 3600, "NORENEW")
assert bloom.add("alerts", "a") and call("BF.DEL", "alerts", "a") == [True]
assert bloom.add("alerts", "a")

# Expiry and renaming.
pipeline = db.pipeline()
pipeline.execute_command("BF.ADD", "day", "a").expire("day", 1000)
assert pipeline.execute() == [True, True]
assert 900 < db.ttl("day") <= 1000 and 900_000 < db.pttl("day") <= 1_000_000
assert not db.expire("day", 10, gt=True) and db.expireat("day", 4_000_000_000)
assert db.rename("day", "today") and db.expiretime("today") == 4_000_000_000
assert db.info("keyspace")["db0"]["expires"] == 1
assert not db.renamenx("today", "urls") and bloom.exists("today", "a")
assert db.persist("today") and db.ttl("today") == -1
assert db.pexpire("today", -1) and db.ttl("today") == -2

# Names as Java's serializer makes them, a page at a time.
names = {b"\xac\xed\x00\x05t" + bytes([n]) for n in range(100)}
assert all(bloom.add(name, "a") for name in names)
cursor, page = db.scan(0, count=7)
assert cursor != 0 and len(page) == 7
assert sorted(db.scan_iter(match=b"\xac*", count=7)) == sorted(names)
assert db.delete(*names) == 100

# What test suites and frameworks ask before they start.
info = db.info()
assert (info["arch_bits"], info["cluster_enabled"]) == (64, 0)
assert [module["name"] for module in info["modules"]] == ["bf"]
assert [module[b"name"] for module in db.module_list()] == [b"bf"]
assert db.command()["bf.add"]["first_key_pos"] == 1
assert db.config_get("maxmemory-*") == {"maxmemory-policy": "noeviction"}
assert float(db.config_get("bf-error-rate")["bf-error-rate"]) == 1e-12
assert db.time()[0] > 1_700_000_000 and db.slowlog_get() == []

reader = connect("reader")
assert reader.bf().exists("urls", urls[0])
denied = redis.exceptions.NoPermissionError
assert "bf.add" in refusal(lambda: reader.bf().add("urls", "x"), denied)
assert refusal(connect("guess").ping, redis.AuthenticationError)
