# shellcheck shell=bash
# What the tests build an image from, in its root directory. $CACHE is what `setup` prints.
# shellcheck disable=SC2034 # for the tests' own scripts
LIB=usr/lib/x86_64-linux-gnu

# Debian 12's rdma-core 44, and no shell but /busybox.
debian() {
    local root=${CACHE:?}/images/root
    mkdir -p usr/{bin,lib,lib64}
    cp -a "$root/$LIB" usr/lib/
    cp -a "$root"/usr/lib64/* usr/lib64/
    cp -a "$root/etc/libibverbs.d" etc/
    cp "$root/usr/bin/ibv_devices" usr/bin/
    cp "$root/usr/bin/busybox" .
}

without_rdma_core() { rm -r etc/libibverbs.d $LIB/libibverbs* $LIB/libmlx5*; }

# conda VERSION: at the path that it was made for, which the library has in it.
conda() {
    mkdir -p ".$CACHE/rdma-core-$1"
    cp -a "$CACHE/rdma-core-$1"/{bin,etc,lib} ".$CACHE/rdma-core-$1/"
}

glibc_2_17() {
    mkdir -p usr/lib64
    cp -a "$CACHE"/glibc-2.17/*/sysroot/lib64/. usr/lib64/
    cp "$CACHE/images/root/usr/bin/busybox" .
}

musl() {
    mkdir -p usr/lib
    cp "$CACHE/images/root/usr/lib/x86_64-linux-musl/libc.so" usr/lib/ld-musl-x86_64.so.1
    cp "$CACHE/images/root/usr/bin/busybox" .
}

# build SOURCE OUTPUT [FLAG]...
build() { gcc -Wall -Werror -shared -fPIC -o "$2" "${@:3}" "${BASH_SOURCE[0]%/*}/$1"; }

# hostile DEED: a provider that libibverbs loads beside the real ones.
hostile() {
    build hostile_provider.c $LIB/libibverbs/libhostile-rdmav34.so "-DDEED=$1"
    echo 'driver hostile' >etc/libibverbs.d/hostile.driver
}
