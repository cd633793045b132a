import pytest

from plait import UsageError
from plait.adapters.models.catalog import describe
from plait.adapters.models.endpoints import Endpoint, resolve
from plait_protocol.settings import Price, Provider, Settings
from plait_protocol.values import Usage

OPENAI, ANTHROPIC = {"OPENAI_API_KEY": "o"}, {"ANTHROPIC_API_KEY": "a"}
LOCAL = "http://localhost:11434/v1"


@pytest.mark.parametrize(
    ("environ", "given", "expected"),
    [
        (OPENAI, {}, ("responses", "https://api.openai.com/v1", "o")),
        (OPENAI | ANTHROPIC, {}, ("responses", "https://api.openai.com/v1", "o")),
        (ANTHROPIC, {}, ("messages", "https://api.anthropic.com", "a")),
        (OPENAI | ANTHROPIC, {"api": "messages"}, ("messages", "https://api.anthropic.com", "a")),
        (OPENAI, {"api": "messages"}, ("messages", "https://api.anthropic.com", "")),
        (OPENAI, {"base_url": "https://api.anthropic.com/v1/"}, ("messages", "https://api.anthropic.com/v1", "o")),
        (OPENAI, {"base_url": "https://x.openai.azure.com/openai/v1?v=1"}, ("responses", None, "o")),
        (OPENAI, {"base_url": "https://x.openai.azure.com/openai/deployments/d"}, ("chat", None, "o")),
        (OPENAI, {"base_url": "https://api.openai.com.example.org/v1"}, ("chat", None, "o")),
        (ANTHROPIC | {"OPENAI_BASE_URL": LOCAL}, {}, ("chat", LOCAL, "")),
        (OPENAI | {"OPENAI_BASE_URL": LOCAL}, {"api": "messages"}, ("messages", LOCAL, "o")),
        (ANTHROPIC | {"OPENAI_BASE_URL": "https://other.example"}, {}, ("messages", "https://api.anthropic.com", "a")),
    ],
)
def test_the_default_endpoint_follows_from_the_address_and_the_keys(environ, given, expected):
    endpoint = resolve(Settings(**given), "", environ)
    assert (endpoint.api, expected[1] and endpoint.address, endpoint.key) == expected


def test_a_provider_gets_only_the_key_that_it_names_or_its_makers():
    providers = {
        "gateway": Provider(base_url="https://gateway.example/v1"),
        "keyed": Provider(base_url="https://gateway.example/v1", key_env="MINE"),
        "claude": Provider(api="messages"),
    }
    found = [resolve(Settings(providers=providers), name, OPENAI | ANTHROPIC) for name in providers]
    assert [(endpoint.key, endpoint.lacks_key) for endpoint in found] == [("", False), ("", True), ("a", False)]


def test_an_unknown_provider_is_refused_with_the_known_ones():
    with pytest.raises(UsageError, match=r"'othr'.*other"):
        resolve(Settings(providers={"other": Provider()}), "othr", {})


def profile(api="chat", url="https://gateway.example/v1", chosen=(), **settings):
    return describe(Settings(**settings), "", Endpoint(api, url), chosen)


def test_a_known_model_brings_its_window_and_its_prices_with_their_tiers():
    model = profile("messages", "https://api.anthropic.com", model="claude-sonnet-4-5")
    assert model.context_window >= 200_000
    assert model.price.cached < model.price.prompt < model.price.cache_write
    assert model.price.cost(Usage(200_001)) > 1.5 * model.price.cost(Usage(200_000))
    assert model.price.ceiling(200_001).prompt > model.price.ceiling(200_000).prompt == model.price.cache_write


def test_what_the_user_sets_beats_what_is_known():
    own = {"prices": {"gpt-5": Price(1, 2)}, "chosen": ("timeout", "context_window")}
    model = profile("responses", model="gpt-5", **own)
    assert (model.price, model.context_window, model.timeout) == (Price(1, 2), 128_000, 120)


@pytest.mark.parametrize("name", ["made-up", "gpt-oss:20b"])
def test_an_unknown_or_local_model_has_no_price(name):
    assert (profile(model=name).price, profile(model=name).context_window) == (None, 128_000)


@pytest.mark.parametrize(
    ("api", "settings", "seconds"),
    [("chat", {}, 120), ("responses", {}, 600), ("chat", {"effort": "high"}, 600), ("chat", {"model": "o3"}, 600)],
)
def test_a_model_that_may_think_in_silence_gets_longer(api, settings, seconds):
    assert profile(api, **{"model": "m", **settings}).timeout == seconds
