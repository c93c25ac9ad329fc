"""Speeds up a published model in transformers, which is most of the time of `make test-real`."""

import torch


def on_onednn(model):
    """Gives its f32 products to oneDNN. On AMD's CPUs, MKL takes up to twice as long."""

    def product_of(layer):
        linear = torch.ops.mkldnn._linear_pointwise
        return lambda x: linear(x, layer.weight, layer.bias, "none", [], "")

    if torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.forward = product_of(layer)
    return model.requires_grad_(False)
