"""Runs a layer on fairseq2's stored inputs, and compares it with fairseq2's outputs."""

import numpy as np

from tests.support import GOLDENS, assert_close, read_json
from unity_ggml import State

CASES = {case["name"]: case for case in read_json(GOLDENS / "layers.json")}


def stepwise(forward, name, x, *rest, last_output=None):
    state, last = State(), x.shape[1] - 1
    steps = [
        forward(
            name, x[:, t : t + 1], *rest, state=state, output=last_output if t == last else None
        )
        for t in range(x.shape[1])
    ]
    return steps[-1] if last_output else np.concatenate(steps, axis=1)


def decode(forward, encoder_output, tokens):
    return forward("text_decoder", forward("text_decoder_frontend", tokens), encoder_output)


def compute(forward, case, a):
    """The outputs of a case, by name. `a` has its arrays."""
    name, kind, module = case["name"], case["kind"], case["module"]
    inputs = [a[key] for key in case["inputs"] if not key.endswith("seq_lens")]
    lens = {key: a[key] for key in case["inputs"] if key.endswith("seq_lens")}
    if name == "causal_mask":
        return {"y": forward("causal_mask", np.zeros((1, 10, 128), np.float32))}
    if name == "rel_pos_table":
        return {"y": forward(module, np.zeros((1, 37, 128), np.float32))}
    if name.endswith("_cached"):
        extra = {"k_cache": "keys", "v_cache": "values"}
        return {
            k: stepwise(forward, module, *inputs, last_output=extra.get(k)) for k in case["outputs"]
        }
    if kind == "WaveformToFbank":
        fbank = forward("fbank", *inputs)
        stacked = forward("speech_encoder_frontend.feature_extractor", fbank)
        return {
            "log_mel": forward("fbank", *inputs, output="log_mel"),
            "fbank": fbank,
            "y": stacked,
        }
    if kind == "SpeechEncoder":
        out = {"frontend": forward("speech_encoder_frontend", *inputs)}
        out["layer_0"] = forward("speech_encoder.inner.layers.0", out["frontend"])
        out["layer_1"] = forward("speech_encoder.inner.layers.1", out["layer_0"])
        x = out["inner_layer_norm"] = forward("speech_encoder.inner_layer_norm", out["layer_1"])
        x = x + 0.5 * forward("speech_encoder.proj2", forward("speech_encoder.proj1", x).clip(0))
        out["adaptor_layer_0"] = forward("speech_encoder.adaptor_layers.0", x)
        return out | {"y": forward("speech_encoder", out["frontend"])}
    if kind == "TextToLogits":
        encoded = forward("text_encoder", forward("text_encoder_frontend", a["source_tokens"]))
        decoded = decode(forward, encoded, a["target_tokens"])
        logits = forward("final_proj", decoded)
        return {"encoder_output": encoded, "decoder_output": decoded, "logits": logits}
    if kind == "SpeechToLogits":
        encoded = forward("speech_encoder", forward("speech_encoder_frontend", a["fbank"]))
        return {"logits": forward("final_proj", decode(forward, encoded, a["target_tokens"]))}
    out = {"y": forward(module, *inputs, **lens)}
    if "y_block" in case["outputs"]:
        out["y_block"] = a["x"] + forward(module, forward(f"{module}_layer_norm", a["x"]))
    if "attn_weights" in case["outputs"]:
        out["attn_weights"] = forward(module, *inputs, output="attn_weights")
    return out


def check_case(forward, case, goldens):
    a = {key: goldens[f"{case['name']}.{key}"] for key in (*case["inputs"], *case["outputs"])}
    found = compute(forward, case, a)
    # fairseq2's filterbank works in f32, which shows in the quietest bins.
    tolerance = 1e-3 if "waveform" in a else 1e-4
    for key in case["outputs"]:
        keep = np.arange(a[key].shape[1]) < a["seq_lens"][:, None] if "seq_lens" in a else ...
        assert_close(found[key][keep], a[key][keep], tolerance)
