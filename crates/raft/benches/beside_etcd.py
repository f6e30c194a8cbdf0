#!/usr/bin/env python3
"""Measures three nodes of orchstate-raft, and then three members of etcd, on this machine.

Both keep their logs in the temporary directory and use mutual TLS between peers. etcd's clients
are remote and write 1 KiB values under 256-byte keys. Ours run in the leader's process and write
256-byte rows. It needs cargo, openssl, and Debian's etcd-server and etcd-client.
"""

import argparse
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

WORKSPACE = Path(__file__).resolve().parents[3]
MEMBERS = 3


def measure_orchstate(seconds: int, rows: int) -> dict[str, float]:
    settings = {"LOAD_SECONDS": str(seconds), "LOAD_ROWS": str(rows)}
    command = ["cargo", "bench", "--bench", "load"]
    output = subprocess.check_output(command, cwd=WORKSPACE, env=os.environ | settings, text=True)
    return {name: float(figure) for name, figure in map(str.split, output.splitlines())}


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def peer_tls_options(root: Path) -> list[str]:
    """The members share one certificate, which is also their authority."""
    certificate, key = root / "peer.crt", root / "peer.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=etcd"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run(["openssl", *options.split(), *names, *files], check=True, capture_output=True)
    return [
        "--peer-client-cert-auth",
        f"--peer-trusted-ca-file={certificate}",
        f"--peer-cert-file={certificate}",
        f"--peer-key-file={key}",
    ]


def start_etcd(stack: ExitStack) -> list[str]:
    """Starts the members until `stack` closes, and gives the command that talks to them."""
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    ports = free_ports(2 * MEMBERS)
    clients = [f"http://127.0.0.1:{port}" for port in ports[:MEMBERS]]
    peers = [f"https://127.0.0.1:{port}" for port in ports[MEMBERS:]]
    cluster = ",".join(f"m{number}={peer}" for number, peer in enumerate(peers))
    tls = peer_tls_options(root)
    for number, (client, peer) in enumerate(zip(clients, peers, strict=True)):
        options = [
            f"--name=m{number}",
            f"--data-dir={root / str(number)}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster={cluster}",
            f"--quota-backend-bytes={8 << 30}",
        ]
        member = subprocess.Popen(["etcd", *options, *tls], stderr=subprocess.DEVNULL)
        stack.callback(member.wait)
        stack.callback(member.kill)
    etcdctl = ["etcdctl", f"--endpoints={','.join(clients)}"]
    for _ in range(60):
        health = subprocess.run([*etcdctl, "endpoint", "health"], capture_output=True, check=False)
        if health.returncode == 0:
            return etcdctl
        time.sleep(0.5)
    raise SystemExit("etcd did not become healthy")


def measure_etcd(load: str) -> float:
    with ExitStack() as stack:
        command = [*start_etcd(stack), "check", "perf", f"--load={load}"]
        # The check fails if etcd cannot keep up with the load, and gives the throughput either way.
        check = subprocess.run(command, capture_output=True, text=True, check=False)
    throughput = re.search(r"Throughput[^\d\n]*(\d+) writes/s", check.stdout)
    if throughput is None:
        raise SystemExit(f"etcdctl gave no throughput: {check.stdout[-500:]}{check.stderr[-500:]}")
    return float(throughput[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="our run; etcd's always takes 60")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the rows in the image")
    parser.add_argument(
        "--etcd-load",
        choices=["s", "m", "l", "xl"],
        default="xl",
        help="etcdctl caps its rate at 150, 1,000, 8,000 or 15,000 writes a second",
    )
    arguments = parser.parse_args()

    ours = measure_orchstate(arguments.seconds, arguments.rows)
    etcd = measure_etcd(arguments.etcd_load)
    rate = ours["writes_per_second"]
    print(f"orchstate-raft: {rate:,.0f} writes a second, from 256 writers in the leader's process")
    print(f"etcd: {etcd:,.0f} writes a second, from remote clients at load {arguments.etcd_load}")
    print(f"ratio: {rate / etcd:.1f}")
    print(f"longest pause in that run: {ours['longest_pause_ms']:,.0f} ms")
    print(
        f"longest pause while every node takes an image of {arguments.rows:,} rows:"
        f" {ours['image_pause_ms']:,.0f} ms of {ours['image_ms']:,.0f} ms"
    )
    print(f"pause after the leader is killed: {ours['failover_pause_ms']:,.0f} ms")


if __name__ == "__main__":
    main()
