#!/bin/sh
# Build the image with buildah and try it, as root, with no Docker engine or image registry.
#
#   ROOTFS  a Debian 13 root to use as the base; debootstrap makes it if the folder is absent
#   WHEELS  a folder of wheels for Python 3.13, to install from instead of PyPI
set -eu
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
rootfs=${ROOTFS:-$scratch/root}
containers=
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
trap '[ -z "$containers" ] || buildah rm $containers >/dev/null; rm -rf "$scratch"' EXIT

[ -d "$rootfs" ] || debootstrap --variant=minbase trixie "$rootfs"
base=$(buildah from scratch)
containers=$base
buildah add --quiet "$base" "$rootfs" /
buildah commit --quiet "$base" localhost/bmsbridge-base

buildah build --build-arg BASE=localhost/bmsbridge-base \
    ${WHEELS:+--build-context "wheels=$WHEELS"} -f docker/Dockerfile -t localhost/bmsbridge .

container=$(buildah from localhost/bmsbridge)
containers="$containers $container"
mkdir -m 777 "$scratch/data"
# `buildah run` ignores the entry point, so it is read from the image.
entry=$(buildah inspect --format '{{index .OCIv1.Config.Entrypoint 0}}' "$container")
run() {
    buildah run --volume "$scratch/data:/data" "$@" 2>>"$scratch/log" ||
        { cat "$scratch/log" >&2; exit 1; }
}

user=$(run "$container" -- id -u)
[ "$user" != 0 ]
run "$container" -- "$entry" doctor
run "$container" -- Rscript -e 'write.csv(attitude, "attitude.csv", row.names = FALSE)'
run --user 4321:4321 "$container" -- "$entry" fit attitude.csv --response rating
run --user 4321:4321 "$container" -- python /usr/src/bmsbridge/docker/warm_up.py
if grep compiling "$scratch/log"; then
    echo "The image's compiled code was not reused." >&2
    exit 1
fi
echo "localhost/bmsbridge is built and works."
