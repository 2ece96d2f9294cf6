"""Blocks of discovery ports, which stand in for domain ids."""

import socket
from contextlib import ExitStack

import pytest

from reeds_ros.errors import ReedsError
from reeds_ros.replay.programs import ports
from reeds_ros.replay.programs.ports import leased_block

pytestmark = pytest.mark.usefixtures("own_network")


def test_a_block_is_leased_once_and_then_reused():
    with leased_block() as first, leased_block() as second:
        assert set(first.ports).isdisjoint(second.ports)
    with leased_block() as third:
        assert third.ports == first.ports


def test_a_block_in_which_any_program_listens_is_passed_over():
    with leased_block() as first:
        assert not first.is_full()
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.bind(("127.0.0.1", first.ports[-1]))
        with leased_block() as second:
            assert second.ports != first.ports


def test_when_all_are_taken_one_more_is_refused(monkeypatch):
    monkeypatch.setattr(ports, "_DOMAINS", (7,))
    monkeypatch.delenv("ROS_DOMAIN_ID")
    with ExitStack() as stack:
        for _ in range(11):
            stack.enter_context(leased_block())
        with pytest.raises(ReedsError, match="ports for 11 unmodified instances at once"):
            stack.enter_context(leased_block())


def test_1200_blocks_lie_clear_of_the_ports_of_ordinary_nodes(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "42")
    domains, blocks = zip(*ports._blocks(), strict=True)
    numbers = [port for block in blocks for port in block]
    assert len(blocks) == 1276
    assert len(set(numbers)) == len(numbers)
    assert 42 not in domains
    # RTPS gives participant n of domain d the ports 7410 + 250 d + 2 n, and the one after.
    assert {(port - 7400) % 250 for port in numbers} == set(range(10 + 2 * 32, 250))
    assert not [port for port in numbers if 32768 <= port <= 60999 or port > 65535]
