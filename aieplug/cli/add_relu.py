"""The kernel of `aieplug demo`."""

import numpy as np

import aieplug
from aieplug import In, Out


def add_relu(a: In[np.int16], b: In[np.int16], out: Out[np.int16]) -> None:
    start = aieplug.cycles()
    for i in range(len(out)):
        out[i] = max(a[i] + b[i], 0)
    aieplug.printf("%d sums in %llu cycles\n", len(out), aieplug.cycles() - start)
