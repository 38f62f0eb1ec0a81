name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # With no nvcc and no card. `./run gpu-check` covers the GPU back end.
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      options: --shm-size 1g # for MPI's ranks
    env:
      DPFORCE_CACHE: /var/cache/dpforce
    steps:
      - name: Install what the checkout and the cache need
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Restore LAMMPS
        id: lammps
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.DPFORCE_CACHE }}
          # `run` holds LAMMPS's version and options.
          key: lammps-debian-12-${{ runner.arch }}-${{ hashFiles('run') }}
      - run: ./run build
      - name: Save LAMMPS, before a test can fail
        if: steps.lammps.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ${{ env.DPFORCE_CACHE }}
          key: ${{ steps.lammps.outputs.cache-primary-key }}
      - run: .ci/run
