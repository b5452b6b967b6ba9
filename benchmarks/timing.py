"""The simulator against a hardware trace, interval by interval: python -m benchmarks.timing"""

import numpy as np

from tests.corpus.cases import gather
from tests.timing.matmul import recorded_and_simulated


def main():
    silicon, simulator = recorded_and_simulated(gather)
    print("| Interval | Silicon | Simulator | Error | Silicon's stalls | Simulator's |")
    print("|--:|--:|--:|--:|--:|--:|")
    for number, (real, ours) in enumerate(zip(silicon, simulator, strict=True)):
        error = f"{ours[0] / real[0] - 1:+.1%}"
        print(f"| {number} | {real[0]} | {ours[0]} | {error} | {real[1]} | {ours[1]} |")
    for name, total in ("median interval", np.median), ("total", np.sum):
        print(name, "and stalls:", total(silicon, axis=0), total(simulator, axis=0))


if __name__ == "__main__":
    main()
