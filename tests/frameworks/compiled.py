"""torch.compile fuses a model's elementwise steps and reductions into Triton kernels."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 32), nn.SiLU(), nn.Softmax(-1)
)
batch = torch.randn(48, 64)
with torch.no_grad():
    wanted = model(batch)
    got = torch.compile(model.cuda())(batch.cuda())
torch.testing.assert_close(got.cpu(), wanted)
print("PASS")
