"""A convolution, through cuDNN or, with an argument, through PyTorch's own kernels."""

import sys

import torch

torch.backends.cudnn.enabled = len(sys.argv) == 1
torch.manual_seed(0)
layer, images = torch.nn.Conv2d(3, 8, 3), torch.randn(2, 3, 16, 16)
with torch.no_grad():
    wanted = layer(images)
    torch.testing.assert_close(layer.cuda()(images.cuda()).cpu(), wanted)
print("PASS")
