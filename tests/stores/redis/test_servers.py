"""The ways to reach a Redis, and what a user is told when one does not work."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import pytest
import redis

from restart_loss.config.stores import StoreSettings
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.install.doctor.storage import check_store
from restart_loss.sources.stores.backend import StoreUnavailableError, backend_for
from restart_loss.sources.stores.inspection import inspect_store
from restart_loss.sources.stores.redis.backend import RedisBackend
from restart_loss.sources.stores.redis.urls import RedisUrl, parse_url
from tests.programs import require, wait_for
from tests.servers import HOST, free_port
from tests.stores.redis.keys import bullmq_job, celery_task
from tests.stores.redis.servers import Server

ONE = (("cache", 6379),)
SENTINELS = (("a", 26379), ("b", 5000))
VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}


def ids(url, **settings):
    return {run["id"] for run in inspect_store(StoreSettings(url=url, **settings))["runs"]}


def refusal(url, **settings):
    with pytest.raises(UserError) as raised:
        ids(url, **settings)
    assert "hunter2" not in str(raised.value)
    assert str(raised.value).isprintable()
    return str(raised.value)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('"redis://cache"\r\n', RedisUrl(ONE)),
        ("valkey://:p%40ss@cache:6379/3?socket_timeout=5", RedisUrl(ONE, db=3, password="p@ss")),
        ("redis://app:a/b@c#d+e=@cache/", RedisUrl(ONE, username="app", password="a/b@c#d+e=")),
        ("redis://secret@cache?db=4", RedisUrl(ONE, db=4, password="secret")),
        ("redis://app@cache?password=a+b", RedisUrl(ONE, username="app", password="a+b")),
        ("redis://[::1]:7000/1", RedisUrl((("::1", 7000),), db=1)),
        ("rediss://cache?ssl_ca_certs=/tls/ca.crt", RedisUrl(ONE, tls=VERIFIED | {"ssl_ca_certs": "/tls/ca.crt"})),
        (
            "rediss://cache/0?ssl_cert_reqs=CERT_NONE",
            RedisUrl(ONE, tls={"ssl_cert_reqs": "none", "ssl_check_hostname": False}),
        ),
        ("redis+socket:///run/redis.sock?virtual_host=2", RedisUrl(socket_path="/run/redis.sock", db=2)),
        ("unix://:p@/run/redis.sock?db=2", RedisUrl(socket_path="/run/redis.sock", db=2, password="p")),
        ("sentinel://:p@a;sentinel://:p@b:5000/1", RedisUrl(SENTINELS, db=1, password="p", sentinel=True)),
        ("redis+sentinel://a,b:5000/main/1", RedisUrl(SENTINELS, db=1, sentinel=True, master="main")),
        ("rediss-sentinel://a,b:5000/1#main", RedisUrl(SENTINELS, db=1, tls=VERIFIED, sentinel=True, master="main")),
        ("redis+cluster://cache,b:5000", RedisUrl((*ONE, ("b", 5000)))),
    ],
)
def test_urls_are_taken_as_applications_write_them(written, read):
    assert (parse_url(written), backend_for(written)) == (read, RedisBackend)


@pytest.mark.parametrize(
    "url", ["redis://", "redis://:hunter2", "redis://u:hunter2/0", "redis://:hunter2@h:99999", "redis://:hunter2@h/x"]
)
def test_a_url_that_cannot_be_read_is_not_repeated(url):
    with pytest.raises(UserError, match="cannot be read") as raised:
        parse_url(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_the_command_and_doctor_show_the_jobs_in_flight(stack, program):
    server = Server(stack, program=program)
    celery_task(server.admin, "t1")
    bullmq_job(server.admin, "7")
    command = [sys.executable, "-m", "restart_loss", "store", server.reader_url(), "--json"]
    shown = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert {(run["id"], run["state"], run["workflow"]) for run in shown["runs"]} == {
        ("t1", "open", "export"),
        ("7", "open", "export"),
    }
    assert "private" not in json.dumps(shown)
    assert subprocess.check_output(command[:-1], text=True).count("open (held by a worker)") == 2
    ok, *warnings = check_store("jobs", StoreSettings(url=server.reader_url()), None)
    assert "read as bullmq+celery, with 2 recent runs" in str(ok)
    assert ["-l INFO" in str(warnings[0]), "`preset`" in str(warnings[1])] == [True, True]
    worker, settings = Workload("shop", "Deployment", "worker"), StoreSettings(url=server.reader_url(), preset="celery")
    assert ["-l INFO" in str(list(check_store("jobs", settings, [worker], seen))) for seen in ([], [worker])] == [
        True,
        False,
    ]
    assert (ids(server.url, preset="BullMQ"), server.admin.acl_log()) == ({"7"}, [])


def test_redis_py_is_imported_only_for_a_redis_store():
    script = "import sys, restart_loss.cli, restart_loss.service.stores, restart_loss.install.doctor.all_checks\n"
    subprocess.run([sys.executable, "-c", script + "assert 'redis' not in sys.modules"], check=True)


def test_tls_and_a_socket(stack, tmp_path):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    subject = ["-subj", "/CN=redis", "-addext", f"subjectAltName=IP:{HOST}"]
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, *subject]
    subprocess.run([require("openssl"), *request], check=True, capture_output=True)
    files = (f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {certificate}")
    server = Server(stack, f"tls-port {port}", *files, "unixsocket socket")
    bullmq_job(server.admin, "7")
    url = f"rediss://{HOST}:{port}?ssl_certfile={certificate}&ssl_keyfile={key}"
    assert ids(f"{url}&ssl_ca_certs={certificate}") == ids(f"{url}&ssl_cert_reqs=none") == {"7"}
    assert ids(f"unix://{server.folder}/socket") == {"7"}
    assert "ssl_ca_certs" in refusal(url)
    assert "rediss://" in refusal(f"redis://:hunter2@{HOST}:{port}").partition("check")[2]
    assert "No such file" in refusal(f"{url}&ssl_ca_certs={tmp_path}/missing")


def test_sentinel_is_followed_through_a_failover(stack):
    master = Server(stack, "repl-diskless-sync-delay 0")
    replica = Server(stack, f"replicaof {HOST} {master.port}")
    bullmq_job(master.admin, "7")
    wait_for(lambda: replica.admin.exists("bull:mail:7"), "the replica")
    sentinel = Server(stack, f"sentinel monitor main {HOST} {master.port} 1", program="redis-sentinel", sentinel=True)
    master.reader_url()
    replica.reader_url()
    url = ";".join(f"sentinel://reader:hunter2@{HOST}:{port}" for port in (free_port(), sentinel.port))
    backend = stack.enter_context(closing(RedisBackend(StoreSettings(url=url), ())))

    def poll():
        backend.connect(url, after_error=False)
        return [run.id for run in backend.poll(time.time()).runs]

    assert poll() == ["7"]
    wait_for(lambda: [r for r in sentinel.admin.sentinel_slaves("main") if r["master-link-status"] == "ok"], "Sentinel")
    sentinel.admin.sentinel_failover("main")
    wait_for(lambda: sentinel.admin.sentinel_master("main")["port"] == replica.port, "the failover")
    master.stop()
    bullmq_job(replica.admin, "8")
    assert poll() == ["8"]
    assert "(main)" in refusal(f"redis+sentinel://{HOST}:{sentinel.port}/other")
    assert "is a Sentinel" in refusal(sentinel.url)


def test_a_cluster_is_read_through_any_of_its_nodes(stack):
    buses = [free_port() for _ in range(2)]
    nodes = [Server(stack, "cluster-enabled yes", f"cluster-port {bus}") for bus in buses]
    assert "no slots yet" in refusal(nodes[0].url)
    for number, node in enumerate(nodes):
        node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", number * 8192, number * 8192 + 8191)
        node.reader_url()
    nodes[0].admin.execute_command("CLUSTER", "MEET", HOST, nodes[1].port, buses[1])
    wait_for(lambda: all(node.admin.cluster("INFO")["cluster_state"] == "ok" for node in nodes), "the cluster")
    cluster = stack.enter_context(redis.RedisCluster(HOST, nodes[0].port))
    for number in range(8):
        bullmq_job(cluster, f"j{number}", root=f"bull:{{queue{number}}}")
    assert all(node.admin.dbsize() for node in nodes)
    assert ids(nodes[1].reader_url()) == {f"j{number}" for number in range(8)}
    assert [node.admin.acl_log() for node in nodes] == [[], []]


def test_each_refusal_names_its_cause(stack):
    server = Server(stack)
    assert "check the database's number" in refusal(server.reader_url())
    bullmq_job(server.admin, "7")
    assert "Connection refused" in refusal(f"redis://:hunter2@{HOST}:{free_port()}")
    assert "refused the user or the password" in refusal(server.reader_url().replace("reader", "nobody"))
    assert "out of range" in refusal(f"{server.reader_url()}/99")
    assert "+@read" in refusal(server.reader_url("~* +get"))
    assert "+@read" in refusal(server.reader_url("~other:* +@read"))
    assert ids(server.reader_url("~bull:* +@read")) == {"7"}
    assert "choose one of" in refusal(server.url, preset="dbos")
    assert "describe a SQL store" in refusal(server.url, table="jobs")
    assert "`queues`" in refusal(server.url, queues=["typo"])
    server.admin.config_set("requirepass", "other")
    assert "refused the user or the password" in refusal(server.url)


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        b"-ERR unknown command 'AUTH', with args beginning with: 'hunter2'\r\n",
        b"-ERR \x1b[2J hunter2\r\n",
        b"+OK\r\n" * 9,
        b"$nonsense\r\n",
        b"",
    ],
)
def test_a_server_that_is_not_redis_gives_a_clear_error(stack, answer):
    listener = stack.enter_context(socket.create_server((HOST, 0)))

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    while connection.recv(4096) and answer:
                        connection.sendall(answer)

    stack.callback(listener.shutdown, socket.SHUT_RDWR)
    threading.Thread(target=serve, daemon=True).start()
    url = f"redis://:hunter2@{HOST}:{listener.getsockname()[1]}"
    with pytest.raises(StoreUnavailableError, match=r"^cannot read redis://[ -~]*check[ -~]*$") as raised:
        ids(url)
    assert "hunter2" not in str(raised.value)
