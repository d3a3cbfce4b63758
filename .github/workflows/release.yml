name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, processor: x86_64 }
          - { runner: ubuntu-24.04-arm, processor: aarch64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: launchers/package
      - name: Run the main job from the wheel, on glibc 2.17
        run: |
          docker run --rm -v "$PWD:/source" -w /source "quay.io/pypa/manylinux2014_${{ matrix.processor }}" sh -ec '
            python3.11 -m venv /tmp/venv
            /tmp/venv/bin/pip install target/dist/*.whl
            /tmp/venv/bin/datax-arrow run conf/examples/csv-to-parquet.json --verify'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.processor }}
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
      - run: rm dist/*.tar.gz
      - uses: pypa/gh-action-pypi-publish@release/v1
