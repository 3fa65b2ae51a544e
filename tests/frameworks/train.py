"""A small transformer takes an AdamW step in fp32 and in bf16, and must agree with the CPU."""

import copy

import torch
from torch import nn

WORDS, WIDTH, RATE = 96, 64, 1e-2


def step(start: nn.Module, tokens: torch.Tensor, device: str, dtype: torch.dtype) -> list[torch.Tensor]:
    """The loss, the gradients, and the loss after the step."""
    model, tokens = copy.deepcopy(start).to(device, dtype), tokens.to(device)

    def loss() -> torch.Tensor:
        logits = model(tokens[:, :-1]).flatten(0, 1).float()
        return nn.functional.cross_entropy(logits, tokens[:, 1:].flatten())

    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE)
    before = loss()
    before.backward()
    gradients = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    optimizer.step()
    return [value.detach().float().cpu() for value in (before, gradients, loss())]


torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, dropout=0.0, activation="gelu", batch_first=True)
transformer = nn.Sequential(
    nn.Embedding(WORDS, WIDTH), nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, WORDS)
)
text = torch.randint(WORDS, (2, 33))

for kind, tolerance in [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)]:
    got, wanted = (step(transformer, text, device, kind) for device in ("cuda", "cpu"))
    errors = [float((ours - theirs).norm() / theirs.norm()) for ours, theirs in zip(got, wanted, strict=True)]
    print(f"{kind}: loss {got[0]:.3f} to {got[2]:.3f}, relative errors", *(f"{it:.1e}" for it in errors))
    assert max(errors) < tolerance and got[2] < got[0]
print("PASS")
