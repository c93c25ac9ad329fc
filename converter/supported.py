"""What converts from Meta's checkpoints, and the words with which another kind is refused."""

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ptl", ".bin", ".ckpt", ".safetensors")

_META_MODELS = "of Meta's, these convert: SeamlessM4T v1 and v2, NLLB's dense models and w2v-BERT"
LONE_VOCODER = f"a vocoder is not a whole model, so add it to one with --vocoder; {_META_MODELS}"


def not_supported(what: str) -> str:
    return f"{what} is not supported; {_META_MODELS}"
