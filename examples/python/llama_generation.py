"""Generates with a Llama-style model under tensor parallelism, and checks it against one process.

torchrun --nproc-per-node 2 llama_generation.py
"""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import LlamaConfig, LlamaForCausalLM

import warpshmem.torch  # noqa: F401  (it registers the backend)

TOKENS = 32
CONFIG = LlamaConfig(
    vocab_size=512, hidden_size=128, intermediate_size=256, num_hidden_layers=2,
    num_attention_heads=8, initializer_range=0.2, eos_token_id=None, pad_token_id=0,
)  # fmt: skip
COLUMNS = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
]
ROWS = ["self_attn.o_proj", "mlp.down_proj"]

device, gpus = "cpu", torch.cuda.device_count()
if gpus and os.environ.get("WARPSHMEM_BACKEND") != "cpu":
    device = "cuda"
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
dist.init_process_group("warpshmem")

torch.manual_seed(0)
model = LlamaForCausalLM(CONFIG).to(device).eval()
prompts = torch.randint(1, CONFIG.vocab_size, (2, 8)).to(device)
expected = model.generate(prompts, max_new_tokens=TOKENS, do_sample=False)
assert len(expected.unique()) > TOKENS  # it does not just repeat itself

mesh = init_device_mesh(device, (dist.get_world_size(),))
plan = {name: ColwiseParallel() for name in COLUMNS} | {name: RowwiseParallel() for name in ROWS}
for layer in model.model.layers:
    parallelize_module(layer, mesh, plan)
tokens = model.generate(prompts, max_new_tokens=TOKENS, do_sample=False)

assert torch.equal(tokens, expected)
if dist.get_rank() == 0:
    print(f"tensor parallel on {mesh.size()} ranks: the same {TOKENS} tokens as one process: ok")
dist.destroy_process_group()
