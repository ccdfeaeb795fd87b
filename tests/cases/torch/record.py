"""Record the traces in this folder, and PyTorch's own count of their FLOPs.

Run it with PyTorch installed, which evalkit itself does not need: ``python record.py``.
"""

import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from torch.profiler import profile, schedule
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

FOLDER = Path(__file__).parent
BATCH, TOKENS, WIDTH, HEADS = 2, 64, 512, 8
CLASSES = 10


class Block(nn.Module):
    """A transformer block with causal attention."""

    def __init__(self, dropout=0.0, is_checkpointed=False):
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.dropout = dropout
        self.is_checkpointed = is_checkpointed

    def attend(self, x):
        heads = [
            project(x).view(BATCH, TOKENS, HEADS, -1).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        ]
        return functional.scaled_dot_product_attention(*heads, None, self.dropout, is_causal=True)

    def forward(self, x):
        normed = self.first_norm(x)
        if self.is_checkpointed:
            attended = checkpoint(self.attend, normed, use_reentrant=False)
        else:
            attended = self.attend(normed)
        x = x + self.out(attended.transpose(1, 2).reshape(x.shape))
        hidden = functional.gelu(self.up(self.second_norm(x)))
        return x + functional.dropout(self.down(hidden), self.dropout)


def block_step(autocast=False, **options):
    model = Block(**options)
    optimizer = torch.optim.AdamW(model.parameters())
    x = torch.randn(BATCH, TOKENS, WIDTH)

    def step():
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def convnet_step():
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 7, stride=2, padding=3, bias=False), nn.BatchNorm2d(32)),
        *(nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 128, 3, padding=2, dilation=2), nn.ReLU()),
        *(nn.ConvTranspose2d(128, 64, 2, stride=2), nn.GroupNorm(4, 64)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES)),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    images = torch.randn(4, 3, 32, 32)
    labels = torch.zeros(4, dtype=torch.long)

    def step():
        functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def assorted_step():
    """Inference with a recurrent layer, PyTorch's encoder, indexing and a Fourier transform."""
    embedding = nn.Embedding(1000, 32)
    recurrent = nn.LSTM(32, 64, batch_first=True)
    encoder = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval()
    tokens = torch.zeros(2, 3, dtype=torch.long)
    rows = torch.zeros(50, dtype=torch.long)

    @torch.inference_mode()
    def step():
        x = encoder(recurrent(embedding(tokens))[0])
        torch.fft.rfft(x[:, rows])

    return step


def record(name, step, steps=1):
    """Write a trace of so many marked steps, without this machine's name or paths."""
    once = schedule(wait=0, warmup=1, active=steps, repeat=1)
    with profile(record_shapes=True, schedule=once) as profiler:
        for _ in range(1 + steps):
            step()
            profiler.step()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        trace = json.loads(Path(folder, "trace.json").read_text("utf-8"))
    kept = {key: trace[key] for key in ("schemaVersion", "deviceProperties", "traceEvents")}
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


def main():
    flops = {}
    for device in ("cpu", "meta"):
        with torch.device(device):
            steps = {"block": block_step(), "convnet": convnet_step(), "assorted": assorted_step()}
        for name, step in steps.items():
            record(f"{name}-{device}", step, steps=2 if (name, device) == ("convnet", "cpu") else 1)
            if device == "meta":  # the counter misses the CPU's fused attention and LSTM
                with FlopCounterMode(display=False) as counter:
                    step()
                flops[name] = counter.get_total_flops()
    record("block-autocast-cpu", block_step(autocast=True, dropout=0.1, is_checkpointed=True))
    flops["version"] = torch.__version__
    (FOLDER / "flops.json").write_text(json.dumps(flops, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
