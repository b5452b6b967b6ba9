"""Quantised matrix product, uint16 by uint8. The output is buffer 0."""

import numpy as np

M, K, N = 128, 768, 128
ROW_SUM_GAIN, PRODUCT_GAIN, OUT_SHIFT, PARTIAL_SHIFT = -11, 3, 10, 2
TILE = 128 * 64  # weights per tile; 64 int64 column offsets follow each tile


def shift_to_even(x: np.ndarray, bits: int) -> np.ndarray:
    return (x + (1 << (bits - 1)) - 1 + ((x >> bits) & 1)) >> bits


def buffers(rng: np.random.Generator) -> list[np.ndarray]:
    x = rng.integers(0, 2048, (M, K), dtype=np.uint16)
    w = rng.integers(0, 128, (K, N), dtype=np.uint8)
    offsets = rng.integers(0, 2**20, (N // 64, 1, 64), dtype=np.int64)
    tiles = (
        w.reshape(K // 128, 128, N // 64, 8, 8)
        .transpose(2, 0, 3, 1, 4)
        .reshape(N // 64, K // 128, TILE)
    )
    tiles = np.concatenate([tiles, offsets.repeat(K // 128, axis=1).view(np.uint8)], axis=2)
    settings = np.zeros(16, np.int32)
    settings[2:11] = ROW_SUM_GAIN, PRODUCT_GAIN, 0, 32, 64, 0, OUT_SHIFT, PARTIAL_SHIFT, 1
    constants = np.concatenate([tiles.ravel(), settings.view(np.uint8)])
    layer = np.fromfile(FOLDER / "param.bin", np.uint8)  # noqa: F821
    return [np.zeros((M, N), np.uint16), x, constants, layer]


def expected(buffers: list[np.ndarray]) -> dict[int, np.ndarray]:
    x = buffers[1].astype(np.int64)
    tiles = buffers[2][:-64].reshape(N // 64, K // 128, -1)
    w = (
        tiles[..., :TILE]
        .reshape(N // 64, K // 128, 8, 128, 8)
        .transpose(1, 3, 0, 2, 4)
        .reshape(K, N)
    )
    offsets = tiles[:, 0, TILE:].copy().view(np.int64).ravel()
    partial = np.zeros((M, N), np.int64)
    for k in range(0, K, 128):
        step = x[:, k : k + 128] @ w[k : k + 128].astype(np.int64)
        partial = shift_to_even((partial << PARTIAL_SHIFT) + step, PARTIAL_SHIFT)
    total = PRODUCT_GAIN * partial + ROW_SUM_GAIN * x.sum(1, keepdims=True) + offsets
    return {0: shift_to_even(total, OUT_SHIFT).clip(0, 65535).astype(np.uint16)}
