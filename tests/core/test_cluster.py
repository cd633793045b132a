import pytest

from plait.core import cluster
from plait.core.configuration import Configuration
from plait_protocol import events as e
from plait_protocol.settings import Settings


def test_one_wait_covers_a_lost_scheduler_and_the_workers_that_it_then_lacks():
    outage = cluster.Outage(60)
    assert outage.observe("", 0) == []
    assert outage.observe("No scheduler.", 10) == [e.ClusterWaiting("No scheduler.", 70)]
    assert outage.observe("No scheduler.", 20) == []
    assert outage.observe("No worker.", 30) == [e.ClusterWaiting("No worker.", 70)]
    assert not outage.verdict(69) and outage.verdict(70).startswith("No worker.")
    assert outage.observe("", 70) == [e.ClusterReady()] and not outage.verdict(500)


@pytest.mark.parametrize(
    ("stored_by", "now", "expected"),
    [
        (("cluster",), Configuration(Settings()), ("old:1", True)),
        (("cluster",), Configuration(Settings(cluster="new:1")), ("old:1", True)),
        (("cluster",), Configuration(Settings(cluster="new:1"), flags=("cluster",)), ("new:1", False)),
        ((), Configuration(Settings()), ("", False)),
        ((), Configuration(Settings(cluster="old:1")), ("old:1", True)),
    ],
)
def test_a_resume_keeps_a_flags_cluster_and_passes_no_permission_to_another(stored_by, now, expected):
    resumed = cluster.on_resume(Configuration(Settings(cluster="old:1", cluster_copy=True), flags=stored_by), now)
    assert (resumed.cluster, resumed.cluster_copy) == expected


def test_check_parallel_follows_the_cluster_unless_the_user_gave_it():
    by_default = cluster.with_capacity(Settings(cluster="a:1"), 16)
    given = cluster.with_capacity(Settings(cluster="a:1", check_parallel=2), 16)
    assert (by_default.check_parallel, given.check_parallel) == (16, 2)
    stored = Configuration(by_default), Configuration(given, given=("check_parallel",))
    assert [cluster.on_resume(each, Configuration()).check_parallel for each in stored] == [None, 2]
