"""What the tests of trainers' checkpoints share."""

import torch
from torch import nn


def module_with(state):
    """A module that has this state dict, for a trainer to wrap and save. It cannot be run."""
    root = nn.Module()
    for key, tensor in state.items():
        *path, name = key.split(".")
        owner = root
        for step in path:
            if not hasattr(owner, step):
                owner.add_module(step, nn.Module())
            owner = getattr(owner, step)
        if tensor.is_floating_point():
            owner.register_parameter(name, nn.Parameter(tensor))
        else:
            owner.register_buffer(name, tensor)
    return root


def save_as_metas_fine_tuner(model, mode, path, *, is_distributed=False):
    """Takes the steps of `m4t_finetune`, which needs fairseq2, that decide what its file holds."""
    if mode == "SPEECH_TO_TEXT":
        model.t2u_model = None
    model.text_encoder = None  # In every mode. Its frontend stays.
    trained = nn.ModuleDict({"model": model})
    if is_distributed:
        trained = nn.parallel.DistributedDataParallel(trained)
    # It then strips `module.model.model.` from each key, and no key has that.
    torch.save({"model_name": "unity_tiny", "model": dict(trained.state_dict())}, path)
