"""Each module but `measuring` and `inputs` is a program that prints Markdown for the manual.

    python -m benchmarks.designs        the simulator, on the corpus
    python -m benchmarks.overheads      what checks and profiling add to that
    python -m benchmarks.interfaces     every feature, through the API, the command line and pytest
    python -m benchmarks.decoding       printf logs and event traces
    python -m benchmarks.launch         what the board's driver adds to a launch
    python -m benchmarks.building       compiling a kernel, building a design, running one kernel
    python -m benchmarks.kernels        simulated cycles of compiled kernels
    python -m benchmarks.timing         simulated cycles, against a trace from silicon

Times are by the clock. On a busy machine, AIEPLUG_BENCHMARK_CLOCK=cpu counts processor time.
"""
