name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint

  test:
    name: test (Python ${{ matrix.python }}, ${{ matrix.versions }} versions)
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", versions: lowest, target: test-lowest}
          - {python: "3.11", versions: newest, target: test}
          - {python: "3.13", versions: newest, target: test}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Keep the public datasets between runs
        uses: actions/cache@v4
        with:
          path: .mirror
          key: mirror-${{ hashFiles('evalkit/data/datasets/checksums.json') }}
      # The runner has Chrome already.
      - name: Install TeX, pdffonts and an OpenCL driver
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends \
            pocl-opencl-icd poppler-utils texlive-latex-base texlive-latex-recommended
      - run: make mirror
      - run: make ${{ matrix.target }}
        env:
          EVALKIT_NO_SKIPS: "1"

  # These runners lack TeX and an OpenCL driver, and two of them the `datacenter` extra, so the
  # tests that need those skip.
  other-systems:
    name: test (${{ matrix.system }})
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [windows-2025, macos-15, macos-15-intel]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the OpenMP library that XGBoost needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Install make
        if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: make PYTHON=python demo
      - run: make PYTHON=python mirror
      - run: make PYTHON=python test
