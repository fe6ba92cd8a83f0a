# Builds the archive, the wheel and the npm tarball for each system. It publishes nothing.
# It has been checked with actionlint, and has never been run.
#
# `cargo xtask dist` builds the whole workspace, whose test crates need Linux, so the second job
# builds only the three crates that ship.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  portable:
    name: Licences, plugins and JavaScript
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check the licences
        run: |
          cargo install --locked cargo-deny
          cargo deny check licenses sources
      - name: Build the plugins
        run: |
          cargo xtask dist
          mkdir portable
          cp -r target/dist/*/plugins target/dist/*/completions portable
      - name: Compile the Node package
        run: |
          cp -r host/node tests/frameworks/node/package
          cd tests/frameworks/node
          npm ci --ignore-scripts
          npx tsc --project package
          mv package "$GITHUB_WORKSPACE/portable/node"
      - uses: actions/upload-artifact@v4
        with:
          name: portable
          path: portable

  native:
    name: ${{ matrix.name }}
    needs: portable
    strategy:
      fail-fast: false
      matrix:
        include:
          # These images have glibc 2.28, so what they build runs on Debian 10 and RHEL 8.
          - name: x86_64-linux
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
            library: libsandplug_node.so
          - name: aarch64-linux
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
            library: libsandplug_node.so
          # Elsewhere, the init of a Docker sandbox is compiled for musl.
          - name: aarch64-macos
            runner: macos-15
            init: aarch64-unknown-linux-musl
            library: libsandplug_node.dylib
          - name: x86_64-windows
            runner: windows-2025
            init: x86_64-unknown-linux-musl
            library: sandplug_node.dll
            suffix: .exe
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      NAME: ${{ matrix.name }}
      LIBRARY: ${{ matrix.library }}
      PROGRAM: sandplug${{ matrix.suffix }}
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - name: Keep links and line ends as they are
        run: |
          git config --global core.symlinks true
          git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          targets: ${{ matrix.init }}
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install a static libc, so that the init runs in any image
        if: matrix.container
        run: dnf install --assumeyes glibc-static
      - uses: actions/download-artifact@v4
        with:
          name: portable
          path: portable
      - name: Build
        run: |
          mkdir -p out target/release/embedded
          cp portable/plugins/toolbox.{wasm,toml} target/release/embedded
          cargo build --locked --release --package sandplug-cli --package sandplug-node
          echo "VERSION=$("target/release/$PROGRAM" --version | cut -d' ' -f2)" >> "$GITHUB_ENV"
      - name: Make the archive
        run: |
          top="sandplug-$VERSION-$NAME"
          mkdir "$top"
          cp -r "target/release/$PROGRAM" portable/{plugins,completions} LICENSE-* README.md "$top"
          tar -czf "out/$top.tar.gz" "$top"
      - name: Make the npm tarball
        working-directory: portable/node
        run: |
          cp "../../target/release/$LIBRARY" sandplug.node
          npm pkg set "version=$VERSION" "os[0]=$(node -p process.platform)" "cpu[0]=$(node -p process.arch)"
          mv "$(npm pack --silent)" "../../out/sandplug-$VERSION-$NAME.tgz"
      - name: Make the wheel
        run: pipx run maturin==1.17.1 build --locked --release --manifest-path host/python/Cargo.toml --out out
      - uses: actions/upload-artifact@v4
        with:
          name: sandplug-${{ matrix.name }}
          path: out
