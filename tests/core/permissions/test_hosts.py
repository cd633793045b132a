"""How a host is written, and which hosts an entry covers."""

import pytest

from plait.core.permissions.hosts import Host, parse, parse_entry


@pytest.mark.parametrize(
    ("entry", "covered", "other"),
    [
        ("Example.test.", "example.test:8443", "www.example.test"),
        ("*.example.test", "a.b.example.test", "badexample.test"),
        ("https://example.test/simple", "example.test:443", "example.test:80"),
        ("localhost:5432", "[::1]:5432", "127.0.0.1:5433"),
    ],
)
def test_an_entry_covers_its_own_host_and_no_other(entry, covered, other):
    assert parse_entry(entry).covers(parse(covered)) and not parse_entry(entry).covers(parse(other))


@pytest.mark.parametrize(
    "entry", ["", "a b", "10.0.0.0/8", "host:port", "host:70000", "ex*ple.test", "localhost", "\x1b[0m"]
)
def test_what_is_no_host_is_refused_with_advice(entry):
    with pytest.raises(ValueError, match="Give"):
        parse_entry(entry)


@pytest.mark.parametrize(
    "address", ["0.0.0.0", "127.9.9.9", "169.254.0.1", "100.64.0.1", "::ffff:10.0.0.1", "fd00::1", "::"]
)
def test_an_address_that_leads_inward_is_private(address):
    assert Host(address).is_private and not Host("192.0.2.1").is_private
