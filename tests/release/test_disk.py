"""A release of the medium model must fit on one of GitHub's standard runners."""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.random_models import write_checkpoint, write_tokenizer
from tests.support import installed, read_json, shared

RUNNER_BYTES = 14e9
INSTALLED_BYTES = 2e9  # Room for the package and PyTorch's build for CPUs.
PUBLISHED_CHECKPOINT_BYTES = 6.37 * 2**30


def bytes_on_disk(folder, process_id):
    """Counts the blocks of files in `folder`, and of deleted ones that the process still holds."""
    files = []
    with suppress(OSError):  # Files come and go meanwhile.
        files += folder.rglob("*")
        for descriptor in Path(f"/proc/{process_id}/fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()).endswith(" (deleted)"):
                    files.append(descriptor)
    blocks = {}
    for path in files:
        with suppress(OSError):
            status = path.stat()
            blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())


@pytest.mark.full_size
def test_a_release_of_the_medium_model_fits_on_a_runner(hub, tmp_path):
    """With `-s`, this prints the peak."""
    published, work = tmp_path / "published", tmp_path / "work"
    published.mkdir()
    work.mkdir()
    try:
        checkpoint = published / "multitask_unity_medium.pt"
        shapes = read_json(shared("reference/manifests/unity_medium.json"))["fairseq_tensors"]
        write_checkpoint(checkpoint, shapes)
        write_tokenizer(published / "tokenizer.model")
        assert checkpoint.stat().st_size == pytest.approx(PUBLISHED_CHECKPOINT_BYTES, rel=0.01)
        for path in published.iterdir():
            hub.publish("facebook/seamless-m4t-medium", path.name, path)

        arguments = "release", "seamlessM4T_medium", "--types=f16,q8_0", "-o", work / "release"
        environment = hub.environment | {"HF_HOME": str(work / "cache"), "TMPDIR": str(work)}
        peak = 0
        with subprocess.Popen([installed("unity-ggml"), *arguments], env=environment) as process:
            while process.poll() is None:
                peak = max(peak, bytes_on_disk(work, process.pid))
                time.sleep(0.2)
        assert process.returncode == 0

        manifest = read_json(work / "release" / "manifest.json")
        kept = checkpoint.stat().st_size + sum(each["bytes"] for each in manifest["variants"])
        print(f"The peak was {peak / 1e9:.2f} GB. The checkpoint and files take {kept / 1e9:.2f}.")
        assert kept <= peak < RUNNER_BYTES - INSTALLED_BYTES
        assert manifest["card"]["base_model"] == "facebook/seamless-m4t-medium"
        assert manifest["card"]["base_model_revision"] == hub.commit
    finally:
        shutil.rmtree(published)
        shutil.rmtree(work)
