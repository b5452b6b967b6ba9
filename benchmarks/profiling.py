"""What profiling costs on the corpus: python -m benchmarks.profiling ['npu1/matmul*' ...]

Processor time with `profile=True` over that without, for a first run with an empty cache and for a
warm run.
"""

from benchmarks.checks import report


def prepare(case, profile):
    return case.runner("sim"), {"profile": profile}


if __name__ == "__main__":
    report(__doc__, prepare)
