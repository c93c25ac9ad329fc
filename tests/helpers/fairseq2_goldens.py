"""Saves `goldens/fairseq2_runs`: `python tests/helpers/fairseq2_goldens.py`, with fairseq2 0.8.

fairseq2's own trainer writes each run's folder, and its loader and beam search give the expected
values. The sharded runs start from a plain one and learn at a rate of 0, so their weights are its.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from fairseq2.assets import AssetCard
from fairseq2.data.data_pipeline import read_sequence
from fairseq2.data.tokenizers import load_tokenizer
from fairseq2.datasets import DataPipelineReader, SequenceBatch
from fairseq2.generation.beam_search.generator import BeamSearchSeq2SeqGenerator
from fairseq2.generation.text import TextTranslator
from fairseq2.models import load_model
from fairseq2.nn import BatchLayout
from fairseq2.recipe import Recipe, run
from fairseq2.recipe import config as sections
from fairseq2.trainer import TrainUnit
from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests" / "goldens" / "fairseq2_runs"
SAMPLES = json.loads((FOLDER.parent / "text_samples.json").read_text(encoding="utf-8"))[:6]
TOKENIZER = {"langs": ["eng", "fra", "deu", "spa"], "default_lang": "deu"}
# Half of the inner dimension is odd, so that shards of shards are uneven.
SIZES = {"model_dim": 16, "ffn_inner_dim": 26, "num_encoder_layers": 2, "max_seq_len": 64}
NLLB = SIZES | {"vocab_size": 428, "num_decoder_layers": 1, "dropout_p": 0.0}
NLLB |= {"num_encoder_attn_heads": 4, "num_decoder_attn_heads": 2}
ENCODER = SIZES | {"num_encoder_attn_heads": 2, "depthwise_conv_kernel_size": 5}
W2V2 = {"final_dim": 8, "quantized_dim": 8, "num_codebook_entries": 4, "num_distractors": 2}
W2VBERT = {"w2v2_config": W2V2 | {"encoder_config": ENCODER}, "num_bert_encoder_layers": 1}
# For each run: its processes, how many of them are tensor parallel, and whether FSDP is on.
RUNS = {
    "nllb": (1, 1, False),
    "nllb_fsdp": (2, 1, True),
    "nllb_tp_fsdp": (4, 2, True),
    "w2vbert": (1, 1, False),
}
NUM_STEPS = {"nllb": 300, "w2vbert": 10}


@dataclass(kw_only=True)
class SpeechConfig:
    model: sections.ModelSection = field(default_factory=sections.ModelSection)
    gang: sections.GangSection = field(default_factory=sections.GangSection)
    trainer: sections.TrainerSection = field(default_factory=sections.TrainerSection)
    optimizer: sections.OptimizerSection = field(default_factory=sections.OptimizerSection)
    lr_scheduler: sections.LRSchedulerSection = field(default_factory=sections.LRSchedulerSection)
    regime: sections.RegimeSection = field(default_factory=sections.RegimeSection)
    common: sections.CommonSection = field(default_factory=sections.CommonSection)


@dataclass(kw_only=True)
class TextConfig(SpeechConfig):
    tokenizer: sections.TokenizerSection = field(default_factory=sections.TokenizerSection)


def laid_out(seqs):
    return seqs, BatchLayout.of(seqs)


def encoded(model, fbank):
    return model.w2v2_model.encoder(*model.w2v2_model.encoder_frontend(*laid_out(fbank)))


class Unit(TrainUnit):
    def __init__(self, model, tokenizer):
        self.module, self.tokenizer = model, tokenizer

    def prepare_metric_bag(self, metric_bag):
        pass

    def process_batch(self, batch, metric_bag):
        if not self.tokenizer:
            # In 0.8.1, w2v-BERT's own loss fails on its shapes.
            return encoded(self.module, batch.seqs)[..., :4].square().sum(), None
        loss = 0
        for sample in SAMPLES:
            source, target = tokens(self.tokenizer, sample)
            loss += self.module(*laid_out(source), *laid_out(target[:, :-1]), target[:, 1:])
        return loss, None


def tokens(tokenizer, sample):
    source = tokenizer.create_encoder(lang=sample["src_lang"], mode="source")(sample["text"])
    target = tokenizer.create_encoder(lang=sample["tgt_lang"], mode="target")(sample["reference"])
    return source[None], target[None]


class Training(Recipe):
    def __init__(self, kind):
        self.kind = kind

    @property
    def config_kls(self):
        return self.kind

    def create_task(self, context):
        tokenizer = context.get_tokenizer() if self.kind is TextConfig else None
        batch = SequenceBatch(torch.randn(2, 120, 80), None)
        reader = DataPipelineReader(read_sequence([batch] * 400).and_return(), context.gangs)
        return context.create_trainer(Unit(context.get_data_parallel_model(), tokenizer), reader)


def train(name):
    family = name.partition("_")[0]
    _, tensor_parallel_size, fsdp = RUNS[name]
    config = TextConfig() if family == "nllb" else SpeechConfig()
    config.model.family = family
    config.model.config_overrides = NLLB if family == "nllb" else W2VBERT
    if family == "nllb":
        config.tokenizer.path, config.tokenizer.family = Path("tokenizer.model"), "nllb"
        config.tokenizer.config_overrides = TOKENIZER
    config.gang.tensor_parallel_size = tensor_parallel_size
    config.trainer.mixed_precision.mode = "off"
    if fsdp:
        config.trainer.data_parallelism = "fsdp"
    config.regime.num_steps, config.optimizer.config.lr = NUM_STEPS[family], 0.02
    if name != family:
        config.model.path = Path(f"{family}/checkpoints/step_{NUM_STEPS[family]}/model")
        config.regime.num_steps, config.optimizer.config.lr = 1, 0.0
    config.lr_scheduler = sections.LRSchedulerSection(name="passthrough", config=None)
    config.regime.save_model_only = True
    config.common.no_sweep_dir, config.common.cluster = True, "none"
    config.common.metric_recorders.tensorboard.enabled = False
    run(Training(type(config)), config, Path(name), no_rich=True)


def start(name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    size = RUNS[name][0]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
    processes = []
    for rank in range(size):
        own = {key: str(v) for key, v in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
        processes.append(subprocess.Popen([sys.executable, __file__, name], env=os.environ | own))
    assert not any([process.wait() for process in processes])  # noqa: C419


def loaded(name):
    folder = Path(name, "checkpoints").resolve()
    (step,) = folder.glob("step_*")
    fields = YAML(typ="safe").load(folder / "model.yaml") | {"checkpoint": str(step / "model")}
    return load_model(AssetCard(name, fields)).eval()


@torch.inference_mode()
def save_expected():
    fields = {"tokenizer": str(Path("tokenizer.model").resolve()), "tokenizer_family": "nllb"}
    tokenizer = load_tokenizer(AssetCard("tiny", fields | {"tokenizer_config": TOKENIZER}))
    model, translations = loaded("nllb"), []
    generator = BeamSearchSeq2SeqGenerator(model, tokenizer.vocab_info, beam_size=4)
    for sample in SAMPLES:
        translator = TextTranslator(generator, tokenizer, sample["src_lang"], sample["tgt_lang"])
        text, _ = translator(sample["text"])
        translations.append(
            {key: sample[key] for key in ("text", "src_lang", "tgt_lang")}
            | {"source_tokens": tokens(tokenizer, sample)[0][0].tolist(), "translation": text}
        )
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in translations)
    (FOLDER / "translations.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")

    torch.manual_seed(0)
    source, target = torch.randint(1, 428, (1, 9)), torch.randint(1, 428, (1, 5))
    arrays = {"source": source, "target": target, "fbank": torch.randn(1, 41, 80)}
    arrays["logits"] = model(*laid_out(source), *laid_out(target))
    arrays["encoded"] = encoded(loaded("w2vbert"), arrays["fbank"])
    np.savez(FOLDER / "expected.npz", **{key: array.numpy() for key, array in arrays.items()})


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        shutil.copy(ROOT / "examples" / "unity_tiny" / "tokenizer.model", ".")
        for name in RUNS:
            start(name)
            shutil.copytree(Path(name, "checkpoints"), FOLDER / name / "checkpoints")
            shutil.copy(Path(name, "config.yaml"), FOLDER / name)
        save_expected()


if __name__ == "__main__":
    train(sys.argv[1]) if sys.argv[1:] else main()
