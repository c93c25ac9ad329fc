"""Live PyTorch modules. fairseq2's are in `test_fairseq2.py`."""

import pytest
import torch
from torch import nn

import unity_ggml
from tests.support import assert_close
from unity_ggml import UnityError


def test_one_linear_layer():
    module, x = nn.Linear(16, 24), torch.randn(2, 5, 16)
    summary = unity_ggml.convert_model(module, "linear.ggml", verify=True)
    assert [c.what for c in summary.verification.layers[0].checks].count("forward") == 1
    model = unity_ggml.load(summary)
    assert (
        model.layer_config
        == unity_ggml.read_layer_config(module)
        == {"input_dim": 16, "output_dim": 24}
    )
    assert_close(model.forward("", x), module(x).detach(), 1e-6)


def test_a_group_of_layers_in_half_precision():
    module = nn.ModuleDict(
        {"norm": nn.LayerNorm(32, bias=False), "proj": nn.Linear(32, 8, bias=False)}
    )
    nn.init.normal_(module["norm"].weight)
    model = unity_ggml.load(unity_ggml.convert_model(module.bfloat16(), "x.gguf", verify=True))
    x = torch.randn(3, 32)
    for name, layer in module.float().items():
        assert_close(model.forward(name, x), layer(x).detach(), 1e-6)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Doubled(2, 2), "Doubled"),
        (nn.Sequential(nn.Linear(2, 2), nn.GELU("tanh")), r"1 \(GELU\).*approximate"),
        (nn.Conv1d(4, 4, 3, dilation=2), "dilation"),
        (nn.Linear(2, 2, device="meta"), "meta device"),
        (nn.ReLU(), "no weights"),
    ],
)
def test_what_would_compute_something_else_is_refused(module, message, tmp_path):
    with pytest.raises(UnityError, match=message):
        unity_ggml.convert_model(module, "x.gguf")
    assert not list(tmp_path.iterdir())
