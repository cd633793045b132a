"""The benchmark that the protocol page cites still runs."""

from bench.subscribers import measure


def test_each_kind_of_subscriber_ends_with_the_whole_log(tmp_path, capsys):
    assert measure(tmp_path, subscribers=5, total=2000, processes=1), capsys.readouterr().out
