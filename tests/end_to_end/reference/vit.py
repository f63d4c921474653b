"""The Vision Transformer, with timm's names."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reference.exporting import Custom


def attention(width, heads):
    def forward(m, x):
        q, k, v = m.qkv(x).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        return m.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

    return Custom(forward, qkv=nn.Linear(width, 3 * width), proj=nn.Linear(width, width))


def block(width, heads):
    def forward(m, x):
        x = x + m.attn(m.norm1(x))
        return x + m.mlp(m.norm2(x))

    mlp = Custom(lambda m, x: m.fc2(F.gelu(m.fc1(x))), fc1=nn.Linear(width, 4 * width), fc2=nn.Linear(4 * width, width))
    return Custom(
        forward, norm1=nn.LayerNorm(width, 1e-6), attn=attention(width, heads), norm2=nn.LayerNorm(width, 1e-6), mlp=mlp
    )


def vit(shape, outputs, width, depth, heads, patch, per_position=False):
    rank, grid = len(shape) - 1, [-(-size // patch) for size in shape[1:]]
    padding = [amount for size in shape[:0:-1] for amount in (0, -size % patch)]

    def forward(m, x):
        tokens = m.patch_embed["proj"](F.pad(x, padding)).flatten(2).mT
        tokens = m.norm(m.blocks(torch.cat([m.cls_token.expand(x.shape[0], -1, -1), tokens], 1) + m.pos_embed))
        if not per_position:
            return m.head(tokens[:, 0])
        return F.pad(m.head(tokens[:, 1:].mT.unflatten(2, grid)), [-amount for amount in padding])

    return Custom(
        forward,
        cls_token=(1, 1, width),
        pos_embed=(1, 1 + int(np.prod(grid)), width),
        patch_embed=nn.ModuleDict({"proj": getattr(nn, f"Conv{rank}d")(shape[0], width, patch, patch)}),
        blocks=nn.Sequential(*(block(width, heads) for _ in range(depth))),
        norm=nn.LayerNorm(width, 1e-6),
        head=getattr(nn, f"ConvTranspose{rank}d")(width, outputs, patch, patch)
        if per_position
        else nn.Linear(width, outputs),
    )
