import socket
import threading
import time

import pytest

from coterie.cli.server import client_socket
from coterie.cli.server.thread_pool import ElasticThreadPool


def test_an_unread_response_times_out_without_occupying_the_pool(monkeypatch):
    monkeypatch.setattr(client_socket, "CLIENT_TIMEOUT_SECONDS", 2)
    pool = ElasticThreadPool(1, lambda: None)
    server_end, client_end = socket.socketpair()
    with server_end, client_end:
        connection = client_socket.ClientSocket(server_end, pool)
        sending = pool.submit(connection.sendall, bytes(16 << 20))
        assert pool.submit(sending.done).result(timeout=10) is False
        with pytest.raises(BrokenPipeError):
            sending.result(timeout=10)


def test_resumed_threads_are_limited_to_the_pool_size():
    pool = ElasticThreadPool(2, lambda: None)
    barrier, running = threading.Barrier(10), set()

    def count_running_tasks(index):
        with pool.detach_thread():
            barrier.wait(timeout=10)
        running.add(index)
        time.sleep(0.02)
        task_count = len(running)
        running.remove(index)
        return task_count

    futures = [pool.submit(count_running_tasks, index) for index in range(10)]
    assert max(future.result(timeout=20) for future in futures) <= 2
