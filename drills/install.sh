#!/bin/sh
# Installs what `make rehearse` needs and this Debian machine lacks.
set -eu
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
if ! (PATH=$PATH:/usr/sbin; for tool in buildah debootstrap ip nft; do command -v $tool || exit; done) >/dev/null; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq buildah debootstrap iproute2 nftables
fi
if [ ! -x build/tools/bin/helm ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Helm and Compose." >&2; exit 1; }
    micromamba create -q -y -p "$PWD/build/tools" -c conda-forge docker-compose kubernetes-helm
fi
# A base image that needs no container registry.
if [ ! -d build/base ]; then
    mkdir -p build
    $sudo debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm build/base.part
    $sudo mv build/base.part build/base
fi
