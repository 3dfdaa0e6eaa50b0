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
    model, optimizer = wrap(network), torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(10):
        optimizer.zero_grad()
        layer.loss(model(x), y).backward()
        optimizer.step()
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
    commands = [[sys.executable, __file__, str(rank), tmp_path] for rank in range(WORKERS)]
    workers = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [worker.wait(240) for worker in workers] == [0] * WORKERS
    finally:
        for worker in workers:
            worker.kill()
    alone = [trained(case.fitted(labels_for(case, ROWS))) for case in CASES]
    assert alone[1]["2.shared"].any()
    for rank in range(WORKERS):
        for found, expected in zip(torch.load(tmp_path / f"{rank}.pt"), alone, strict=True):
            assert list(found) == list(expected)
            for name in expected:
                assert_close(found[name], expected[name], 1e-5)


if __name__ == "__main__":
    work(int(sys.argv[1]), Path(sys.argv[2]))
