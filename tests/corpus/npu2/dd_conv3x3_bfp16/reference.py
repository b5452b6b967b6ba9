"""Padded 3x3 convolution of an NHWC bf16 image with block floating point weights."""

import numpy as np
from ml_dtypes import bfloat16

SIDE, INPUTS, OUTPUTS = 64, 16, 512


def pack(w: np.ndarray, bias: np.ndarray, depth: int = 8) -> np.ndarray:
    """One record per 16 outputs and `depth` inputs: float32 biases, then 9-byte blocks."""
    outputs, inputs, rows, cols = w.shape
    blocks = w.reshape(outputs // 16, 16, inputs // 8, 8, rows, cols).transpose(0, 2, 4, 5, 1, 3)
    exponent = np.frexp(np.abs(blocks).max(-1, keepdims=True))[1] + 126
    mantissas = (blocks / 2.0 ** (exponent - 133)).astype(np.int8).view(np.uint8)
    body = np.concatenate([exponent.astype(np.uint8), mantissas], axis=-1)
    body = body.reshape(outputs // 16, inputs // depth, -1)
    head = bias.astype(np.float32).reshape(-1, 2, 1, 8).repeat(4, axis=2).reshape(-1, 1, 64)
    return np.concatenate(
        [head.view(np.uint8).repeat(inputs // depth, axis=1), body], axis=-1
    ).ravel()


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    records = packed.reshape(OUTPUTS // 16, INPUTS // 8, -1)
    bias = records[:, 0, :256].copy().view(np.float32).reshape(-1, 4, 8)[:, 0].ravel()
    body = records[..., 256:].reshape(OUTPUTS // 16, INPUTS // 8, 3, 3, 16, 9)
    blocks = body[..., 1:].astype(np.int8) * 2.0 ** (body[..., :1].astype(int) - 133)
    return blocks.transpose(0, 4, 1, 5, 2, 3).reshape(OUTPUTS, INPUTS, 3, 3), bias


def buffers(rng: np.random.Generator) -> list[np.ndarray]:
    # Small integers and half-integer biases: results fit bf16 exactly and are never zero.
    x = rng.integers(-1, 2, (SIDE, SIDE, INPUTS)).astype(bfloat16)
    w = rng.choice([-2.0, -1.0, 1.0, 2.0], (OUTPUTS, INPUTS, 3, 3))
    bias = rng.integers(-8, 8, OUTPUTS) + 0.5
    return [x, pack(w, bias), np.zeros((SIDE, SIDE, OUTPUTS), bfloat16)]


def expected(buffers: list[np.ndarray]) -> dict[int, np.ndarray]:
    x = np.pad(buffers[0].astype(float), ((1, 1), (1, 1), (0, 0)))
    w, bias = unpack(buffers[1])
    y = sum(x[i : i + SIDE, j : j + SIDE] @ w[:, :, i, j].T for i in range(3) for j in range(3))
    return {2: (y + bias).astype(bfloat16)}
