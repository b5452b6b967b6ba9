# The simulator needs no board, driver or toolchain, so the tests run on a hosted runner.
name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  simulator:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install ".[test,schedules,plot]"
      - run: pytest --backend=sim
