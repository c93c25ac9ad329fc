"""Finds a step among the checkpoints of a fairseq2 run, and joins the shards of its model.

Since 0.5, fairseq2 saves `RUN/checkpoints/step_N/model/pp_00/tp_00/sdp_00.pt`, with a file for each
rank of pipeline, tensor and sharded data parallelism. Each holds plain tensors, its rank's pieces.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.formats import Tensor, UnityError
from unity_ggml.formats.tensor import Bytes, same_weights

log = logging.getLogger(__name__)

MODEL_CONFIG, RUN_CONFIG = "model.yaml", "config.yaml"

_STEP = re.compile(r"step_(\d+)(\.tmp)?", re.ASCII)
_INSIDE_MODEL = re.compile(r"/pp_\d+(/tp_\d+(/sdp_\d+\.pt)?)?$")
_SWEEP = re.compile(r"ws_\d+\.\w+")  # The folder that a recipe makes inside the one it is given.

# Tensor parallelism splits these projections, and gives every rank the whole of any other tensor.
_SPLIT_BY_OUTPUT = re.compile(r"\.([qkv]|inner)_proj\.(weight|bias)$")
_SPLIT_BY_INPUT = re.compile(r"\.output_proj\.weight$")
# FSDP splits the first axis of every parameter, but no buffer.
_BUFFER = re.compile(r"\.(running_mean|running_var|num_batches_tracked|num_updates)$")


@dataclass(frozen=True)
class Step:
    """The model that a run saved at one step."""

    model: Path
    """The folder that holds `pp_00`."""

    @property
    def folders(self) -> list[Path]:
        """The model's folder, and then those of its step, the checkpoints and the run, if any."""
        folders = [self.model]
        if self.model.name == "model":
            folders.append(self.model.parent)
        if _STEP.fullmatch(folders[-1].name):
            folders.append(folders[-1].parent)
        if folders[-1].name == "checkpoints":
            folders.append(folders[-1].parent)
        return folders

    @property
    def name(self) -> str:
        """The run's name and the step's, such as `tuned-step_500`."""
        run = self.folders[-1]
        run = run.parent if _SWEEP.fullmatch(run.name) else run
        steps = [each.name for each in self.folders[:-1] if _STEP.fullmatch(each.name)]
        return "-".join([run.name, *steps])

    def find(self, name: str) -> Path | None:
        """Returns the nearest of the run's files that has this name."""
        return next((each / name for each in self.folders if (each / name).is_file()), None)

    def read(self) -> Checkpoint:
        """Returns the whole model. Its pieces are read only as its rows are."""
        checkpoint: Checkpoint = {}
        for stage in _ranks(self.model, "pp"):
            for key, tensor in _read_stage(stage).items():
                if not same_weights(checkpoint.setdefault(key, tensor), tensor):
                    raise UnityError(f"{self.model}: two stages hold different values for {key}")
        return checkpoint


def is_in_run(path: Path) -> bool:
    """Returns whether `path` is a run's folder, or stands for the model of one of its steps."""
    return bool(_steps_for(path))


def find_step(path: Path) -> Step:
    """Returns the step that `path` is or is part of, or else the last finished one under it."""
    steps = _steps_for(path)
    finished = [step for step in steps if step.model.parent.suffix != ".tmp"]
    if not finished:
        raise UnityError(
            f"{path}: fairseq2 has not finished saving {steps[0].model.parent.name}, so its files"
            " may be incomplete; convert a finished step"
        )
    runs = sorted({str(step.folders[-1]) for step in finished})
    if len(runs) > 1:
        raise UnityError(f"{path} holds several runs; name one of {', '.join(runs)}")
    if len(steps) == 1:
        return steps[0]
    last = max(finished, key=lambda step: int(step.model.parent.name.removeprefix("step_")))
    scores = {step: score for step in finished if (score := _score(step)) is not None}
    best = max(scores, key=scores.__getitem__, default=last).model.parent
    hint = f"; {best.name} has the best score" if best != last.model.parent else ""
    log.warning("%s: took %s, the last finished step%s", path, last.model.parent.name, hint)
    return last


def _steps_for(path: Path) -> list[Step]:
    if not path.exists():
        return []
    # A file may be a link into a cache, where it has no neighbours.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if _INSIDE_MODEL.search(path.as_posix()):
        return [Step(Path(_INSIDE_MODEL.sub("", path.as_posix())))]
    folder = path.parent if path.name in (MODEL_CONFIG, RUN_CONFIG) else path
    for model in folder, folder / "model":
        if any(model.glob("pp_*/tp_*")):
            return [Step(model)]
    for pattern in "step_*", "checkpoints/step_*", "ws_*/checkpoints/step_*":
        steps = [each / "model" for each in folder.glob(pattern) if _STEP.fullmatch(each.name)]
        if any(any(model.glob("pp_*")) for model in steps):
            return [Step(model) for model in steps]
    return []


def _score(step: Step) -> float | None:
    """Returns the step's validation score. fairseq2 negates a loss, so the highest is the best."""
    folder = step.model.parent
    try:
        return float((folder.parent / "scores" / f"{folder.name}.txt").read_bytes())
    except (OSError, ValueError):
        return None


def _ranks(folder: Path, kind: str, suffix: str = "") -> list[Path]:
    """Returns what each rank of one kind saved in `folder`, in order."""
    names = (path.name for path in folder.glob(f"{kind}_*"))
    count = sum(bool(re.fullmatch(rf"{kind}_\d+{re.escape(suffix)}", name)) for name in names)
    paths = [folder / f"{kind}_{rank:02d}{suffix}" for rank in range(max(count, 1))]
    for path in paths:
        if not path.exists():
            raise UnityError(f"{path} is missing; copy the whole `model` folder of the step")
    return paths


def _read_stage(folder: Path) -> Checkpoint:
    paths = [_ranks(each, "sdp", ".pt") for each in _ranks(folder, "tp")]
    if len(set(map(len, paths))) > 1:
        raise UnityError(
            f"{folder}: its folders have different numbers of shards; copy the whole `model` folder"
        )
    shards = [[read_checkpoint(path) for path in rank] for rank in paths]
    joined = cache(_joined)  # The keys of a tied table then share one tensor, as they do in a file.

    def whole(key: str) -> Tensor:
        pieces = [tuple(shard[key] for shard in rank if key in shard) for rank in shards]
        parts = tuple(joined(own[:1] if _BUFFER.search(key) else own, 0) for own in pieces)
        if _SPLIT_BY_INPUT.search(key):
            return joined(parts, 1)
        return joined(parts, 0) if _SPLIT_BY_OUTPUT.search(key) else parts[0]

    checkpoint = {}
    for key in shards[0][0]:
        try:
            checkpoint[key] = whole(key)
        except ValueError:
            raise UnityError(
                f"{folder}: the pieces of {key} do not fit together; are all the shards of one run?"
            ) from None
    return checkpoint


def _joined(all_pieces: Sequence[Tensor], axis: int) -> Tensor:
    """Returns the pieces end to end along `axis`, or raises `ValueError` if they do not fit."""
    pieces = [piece for piece in all_pieces if piece.size]  # A short tensor misses the last ranks.
    if len(pieces) == 1:
        return pieces[0]
    ((type, before, after),) = {(p.type, p.shape[:axis], p.shape[axis + 1 :]) for p in pieces}
    if any(len(piece.shape) <= axis for piece in pieces):
        raise ValueError
    offsets = [0, *accumulate(piece.shape[axis] for piece in pieces)]

    def side_by_side(start: int, stop: int) -> Bytes:
        return np.hstack([piece.read(start, stop) for piece in pieces])

    def stacked(start: int, stop: int) -> Bytes:
        return np.vstack(
            [
                piece.read(max(start - first, 0), min(stop - first, piece.num_rows))
                for piece, first in zip(pieces, offsets, strict=False)
                if start < first + piece.num_rows and first < stop
            ]
        )

    # A vector is a single row.
    read = stacked if axis == 0 and after else side_by_side
    return Tensor((*before, offsets[-1], *after), type, read)


def refuse_part_of_model(checkpoint: Checkpoint, where: Path) -> None:
    """Raises if the tensors are only some of a model's shards, wherever those were copied to.

    In a whole model the projection of queries is square, and each kind of shard has fewer rows.
    """
    for key, tensor in checkpoint.items():
        is_query = key.endswith("self_attn.q_proj.weight") and len(tensor.shape) == 2
        if is_query and tensor.num_rows < tensor.row_size:
            raise UnityError(
                f"{where} is only part of a sharded model, as {key} has {tensor.num_rows} of"
                f" {tensor.row_size} rows. Put every shard where fairseq2 saved it, as"
                " model/pp_NN/tp_NN/sdp_NN.pt, and convert that folder, which joins them"
            )
