"""What converts, and the words with which a kind of model is refused."""

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ptl", ".bin", ".ckpt", ".safetensors")

_FAMILIES = (
    "SeamlessM4T v1 and v2, NLLB's dense models, M2M-100, T5 with Flan-T5, mT5 and MADLAD-400,"
    " w2v-BERT, BART and MPT"
)


def not_supported(what: str) -> str:
    return f"{what} is not supported; these convert: {_FAMILIES}"


LONE_VOCODER = (
    f"a vocoder is not a whole model, so add it to one with --vocoder; these convert: {_FAMILIES}"
)
