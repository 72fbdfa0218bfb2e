# shellcheck shell=bash
# Sourced in the guest, before guest.sh, by a file of cases/ that needs systemd.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

# Puts the /usr of Debian's newer suite in the place of Debian 12's, which stays at /old-usr for the containers' tools.
use_current_engines() {
    local new=${GUEST_CACHE:?}/current/root/usr
    mkdir -p /old-usr "$new/lib/modules"
    mount --rbind /usr /old-usr
    mount --bind "$new" "$new"
    mount --bind /usr/lib/modules "$new/lib/modules"
    rm /etc/ld.so.cache
    ln -s gawk "$new/bin/awk"
    cp -rn "$new"/../etc/{containers,dbus-1} /etc/ 2>/dev/null
    mount --rbind "$new" /usr
}

# systemd must be PID 1, so it gets a pid namespace, and runs the calling file again as its one unit, with `inside`.
run_again_under_systemd() {
    mkdir -p /run/systemd/system
    cat >/run/systemd/system/cases.service <<UNIT
[Unit]
DefaultDependencies=no
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
Environment="HOOK=$HOOK" "ENROOT=$ENROOT" "GUEST_CACHE=$GUEST_CACHE" PATH=/usr/sbin:/usr/bin HOME=/root
ExecStart="$0" inside
StandardOutput=append:/.control/output
UNIT
    # Nothing of the machine's own boot is wanted, only the two targets that other units wait for.
    rm -rf /etc/systemd/system/* /lib/systemd/system/{sysinit,basic,sockets,timers,local-fs}.target.wants
    # The packages were only unpacked, so the users that their scripts would make are still missing.
    systemd-sysusers >/dev/null 2>&1
    mount --make-rshared /
    container=other unshare --pid --fork --mount-proc --propagation shared /lib/systemd/systemd --unit=cases.service --show-status=no --log-level=warning >/dev/null 2>&1
    exit
}

start_journald() {
    rm -f /dev/log
    systemctl stop systemd-journald{.socket,-dev-log.socket,.service}
    systemctl start systemd-journald{.socket,-dev-log.socket,.service}
}
