"""How workers learn their places and each other's addresses."""

import errno
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from coqui_stt_training.base.cluster import Cluster, find_cluster
from coqui_stt_training.base.errors import FlagError, SttError
from tests.support import free_port

_NO_NAME = socket.gaierror(socket.EAI_NONAME, "Name or service not known")
_NO_ROUTE = OSError(errno.EHOSTUNREACH, "No route to host")


def meet(host):
    point = host, free_port()
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda index: Cluster(index, 2, (), point).find_addresses(30), (0, 1)))


def test_a_worker_beside_the_chief_is_known_by_the_chiefs_name():
    chiefs, others = meet("localhost")
    assert chiefs == others
    assert [address.partition(":")[0] for address in others] == ["localhost"] * 2


@pytest.mark.parametrize("failure", [_NO_NAME, _NO_ROUTE], ids=["name", "route"])
def test_a_worker_waits_for_the_chiefs_machine(failure, monkeypatch):
    connect, failures = socket.create_connection, [failure] * 2

    def connect_late(*arguments):
        if failures:
            raise failures.pop()
        return connect(*arguments)

    monkeypatch.setattr(socket, "create_connection", connect_late)
    chiefs, others = meet("127.0.0.1")
    assert (chiefs, failures) == (others, [])


def test_a_worker_that_gives_up_says_why():
    with pytest.raises(SttError, match=r"did not meet at 127\.0\.0\.1.*(refused|timed out)"):
        Cluster(1, 2, (), ("127.0.0.1", free_port())).find_addresses(0.5)


def test_a_cluster_is_read_from_slurm():
    environment = {
        "SLURM_STEP_NUM_TASKS": "4",
        "SLURM_PROCID": "3",
        "SLURM_JOB_ID": "1234567",
        "SLURM_STEP_NODELIST": "gpu[07-09,12],cpu3",
    }
    assert find_cluster(environment) == Cluster(3, 4, (), ("gpu07", 24567))
    assert find_cluster({"SLURM_NTASKS": "4"}) == Cluster()


@pytest.mark.parametrize(
    "environment",
    [
        {"TF_CONFIG": "[1"},
        {"WORLD_SIZE": "2"},
        {"WORLD_SIZE": "2", "RANK": "2", "MASTER_ADDR": "a"},
    ],
)
def test_a_malformed_cluster_is_refused_by_name(environment):
    with pytest.raises(FlagError, match=next(iter(environment))):
        find_cluster(environment)
