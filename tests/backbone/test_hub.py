"""Getting a model from a hub on loopback, with the hub's own library."""

import json

import pytest
from safetensors.numpy import load_file, save

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.errors import InputError
from tests.loopback import TOKEN, mock_hub

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(tiny_model, monkeypatch, tmp_path):
    with mock_hub(monkeypatch, tmp_path) as state:
        state.files = {path.name: path.read_bytes() for path in tiny_model.iterdir()}
        state.waits = []
        monkeypatch.setattr("time.sleep", state.waits.append)
        yield state


def test_a_busy_hub_is_waited_for_and_alone_gets_the_token(hub):
    hub.refusals = [(429, {"Retry-After": 9}), (503, {"Retry-After": 4})]
    assert Pretrained.locate("owner/model").config["model_type"] == "xlm-roberta"
    assert hub.waits == [9, 4]
    assert (set(hub.hub_tokens), set(hub.storage_tokens)) == ({f"Bearer {TOKEN}"}, {None})


def test_a_cached_sharded_model_needs_no_network(hub, tiny_model):
    tensors = load_file(tiny_model / WEIGHTS)
    shards = {name: f"{number % 2}.safetensors" for number, name in enumerate(tensors)}
    del hub.files[WEIGHTS]
    hub.files[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": shards}).encode()
    for shard in set(shards.values()):
        hub.files[shard] = save({name: tensor for name, tensor in tensors.items() if shards[name] == shard})
    first = Pretrained.locate("owner/model").tensors
    hub.hub_tokens.clear()
    assert Pretrained.locate("owner/model").tensors == first and first.keys() == tensors.keys()
    assert not hub.hub_tokens


def test_weights_that_reach_the_hub_later_are_found(hub):
    weights = hub.files.pop(WEIGHTS)
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        Pretrained.locate("owner/model")
    hub.files[WEIGHTS] = weights
    assert Pretrained.locate("owner/model").tensors


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((401, {"X-Error-Code": "GatedRepo"}), "it is gated.*log in"),
        ((404, {"X-Error-Code": "RepoNotFound"}), "no such model"),
        ((429, {}), "answered 429. Try again later"),
    ],
)
def test_a_refusal_names_its_way_out(hub, refusal, cause):
    hub.refusals = [refusal] * 6
    with pytest.raises(InputError, match=cause):
        Pretrained.locate("owner/model")


def test_the_wait_of_a_rate_limit_is_kept_and_named(hub):
    limited = (429, {"RateLimit": '"resolvers";r=0;t=137', "RateLimit-Policy": '"fixed window";q=3000;w=300'})
    hub.refusals = [limited] * 6
    with pytest.raises(InputError, match=r"answered 429\. Try again in 137 s"):
        Pretrained.locate("owner/model")
    assert hub.waits == [137] * 5


@pytest.mark.parametrize(("status", "cause"), [(403, "xethub.hf.co"), (404, "did not find"), (429, "HF_TOKEN")])
def test_a_refusal_by_xet_is_not_taken_for_a_lost_network(hub, status, cause):
    pytest.importorskip("hf_xet")
    hub.xet_status = status
    with pytest.raises(InputError, match=f"hub was reached.*{status}.*HF_HUB_DISABLE_XET=1") as refusal:
        Pretrained.locate("owner/model")
    assert cause in str(refusal.value)
