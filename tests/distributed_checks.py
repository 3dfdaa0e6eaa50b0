"""Two DistributedDataParallel workers, on loopback, train as one process does.

test_array_libraries.py runs this in PyTorch's process.
"""

import os
import socket
from datetime import timedelta

import torch
import torch._dynamo  # or each worker would import it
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
        for parameter in network.parameters():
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


def run(folder):
    """Forked workers import nothing anew. That is safe in a process that has started no threads."""
    names = [name for _, name in socket.if_nameindex()]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if "lo" in names else "lo0"
    torch.set_num_threads(1)
    torch.multiprocessing.start_processes(work, (folder,), WORKERS, start_method="fork")
    alone = [trained(case.fitted(labels_for(case, ROWS))) for case in CASES]
    assert alone[1]["2.shared"].any()
    for rank in range(WORKERS):
        for found, expected in zip(torch.load(folder / f"{rank}.pt"), alone, strict=True):
            assert list(found) == list(expected)
            for name in expected:
                assert_close(found[name], expected[name], 1e-5)
