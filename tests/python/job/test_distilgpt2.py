"""A real checkpoint, which the first run downloads from Hugging Face (350 MB)."""

from pathlib import Path

import pytest
from test_files import on_first

import warpshmem as ws

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
hub, package = pytest.importorskip("huggingface_hub"), pytest.importorskip("safetensors.torch")

WORLD = ws.TEAM_WORLD
# Tensor parallelism's slices. GPT-2 stores its matrices transposed.
SPLIT = {"*.c_fc.weight": 1, "*.c_fc.bias": 0, "*.c_proj.weight": 0, "*.wte.weight": 0}


def download(**options):
    files = ["config.json", "model.safetensors"]
    return Path(hub.snapshot_download("distilbert/distilgpt2", allow_patterns=files, **options))


def test_slices_load_and_are_saved_as_a_model_that_transformers_runs(shared):
    on_first(download)
    folder = download(local_files_only=True)
    theirs = package.load_file(folder / "model.safetensors")
    like = torch.empty(0, device="cpu" if ws.device() is None else ws.device())
    ours = ws.load(folder, like=like, split=SPLIT, team=WORLD)
    assert ours.keys() == theirs.keys()
    for name, whole in theirs.items():
        axis = next((axis for key, axis in SPLIT.items() if name.endswith(key[1:])), None)
        expected = whole if axis is None else whole.chunk(WORLD.size, axis)[WORLD.rank]
        assert ours[name].cpu().equal(expected), name

    options = {"max_shard_bytes": 10**8, "metadata": {"format": "pt"}}
    ws.save(shared, ours, split=SPLIT, team=WORLD, **options)
    if ws.my_pe() == 0:
        assert len(list(shared.glob("*.safetensors"))) > 1
        (shared / "config.json").write_text((folder / "config.json").read_text())
        load, tokens = (
            transformers.GPT2LMHeadModel.from_pretrained,
            torch.tensor([[464, 3139, 286]]),
        )
        with torch.no_grad():
            torch.testing.assert_close(load(shared)(tokens).logits, load(folder)(tokens).logits)
