"""Two DistributedDataParallel workers, on loopback, train as one process does."""

import os
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from head_cases import labels_for
from network_cases import assert_close
from torch import distributed, nn

from lossfit import heads
from lossfit.torch import HeadLayer

CASES = [heads.ZILN(), heads.Ordinal(), heads.Buckets(smoothing="gaussian"), heads.Mixture()]
ROWS, WORKERS = 256, 2


def trained(head, rows=slice(None), wrap=lambda network: network):
    torch.manual_seed(0)
    x, y = torch.randn(ROWS, 5)[rows], torch.tensor(labels_for(head, ROWS))[rows]
    layer = HeadLayer(head, 8)
    network = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), layer)
    model = wrap(network)
    for _ in range(10):
        network.zero_grad()
        layer.loss(model(x), y).backward()
        for parameter in network.parameters():  # torch.optim takes seconds to import
            parameter.data -= 0.1 * parameter.grad
    return network.state_dict()


def work(rank, folder):
    store = distributed.FileStore(str(folder / "store"), WORKERS)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=WORKERS, timeout=timedelta(minutes=2)
    )
    states = []
    for case in CASES:
        message = [case.fitted(labels_for(case, ROWS)) if rank == 0 else None]
        distributed.broadcast_object_list(message)
        rows = slice(rank, None, WORKERS)
        states.append(trained(message[0], rows, nn.parallel.DistributedDataParallel))
    torch.save(states, folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_workers_match_one_process(tmp_path):
    loopback = [name for _, name in socket.if_nameindex() if name in ("lo", "lo0")]
    if not loopback:
        pytest.skip("no loopback interface that Gloo can be held to")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback[0], "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True, timeout=240)
    alone = [trained(case.fitted(labels_for(case, ROWS))) for case in CASES]
    assert alone[1]["2.shared"].any()
    for rank in range(WORKERS):
        for found, expected in zip(torch.load(tmp_path / f"{rank}.pt"), alone, strict=True):
            assert list(found) == list(expected)
            for name in expected:
                assert_close(found[name], expected[name], 1e-5)


if __name__ == "__main__":
    # Forked workers import nothing anew, and a fresh process has no threads to make that unsafe.
    torch.multiprocessing.start_processes(work, (Path(sys.argv[1]),), WORKERS, start_method="fork")
