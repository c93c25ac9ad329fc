"""Naming and listing devices, which needs no GPU."""

import json

import pytest

import unity_ggml
from tests.support import TINY, cli, installed, refusal, run
from unity_ggml.native_loader import built_back_ends


def test_the_default_is_the_cpu(model):
    assert (model.device, model.fallbacks) == ("cpu", [])


def test_devices_are_listed(tiny_file):
    listed = json.loads(cli("devices", "--json").stdout)
    first = listed["devices"][0]
    assert first["name"] == listed["back_ends"][0] == "cpu"
    assert 0 < first["free_bytes"] <= first["total_bytes"]
    assert first["description"] in cli("devices").stdout
    assert run(installed("unity"), "--devices").stdout.startswith("cpu\t")
    names = [each["name"] for each in listed["devices"]]
    assert unity_ggml.load(tiny_file(), device="auto").device in names


@pytest.mark.parametrize("name", ["gpu", "", "CUDA", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "0"])
def test_a_name_that_means_nothing_is_refused(name, tiny_file):
    assert "must be cpu, auto, cuda" in refusal("check", tiny_file(), "--device", name)


def test_a_back_end_that_is_not_built_says_how_to_build_it_before_any_work(tiny_file):
    name = next(each for each in ("metal", "cuda") if each not in built_back_ends())
    for arguments in (
        ("translate", tiny_file(), "Red.", "--to", "fra"),
        ("verify", tiny_file(), "--source", "absent"),
        ("convert", "absent", "--verify"),
        ("release", "absent", "-o", "release"),
    ):
        assert f"-C cmake.define.UNITY_{name.upper()}=ON" in refusal(*arguments, "--device", name)
    console = run(installed("unity"), "-m", tiny_file(), "--device", "metal:9", status=1)
    assert "metal" in console.stderr


def test_converting_takes_a_device_only_to_verify():
    assert "for --verify" in cli("convert", TINY, "--device", "auto", status=2).stderr


def test_a_device_is_a_text(tiny_file):
    with pytest.raises(TypeError, match="'cuda:0', not int"):
        unity_ggml.load(tiny_file(), device=0)
