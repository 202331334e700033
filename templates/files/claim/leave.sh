{{template "paths.sh" .}}
[ "$(cat $dir/claim.json 2>/dev/null)" = {{.Claim}} ] || exit 0
exec 8>/run/primetime-install.lock
flock 8

units=$(cd etc/systemd/system && ls -d haproxy.service nginx.service varnish.service postfix.service mariadb.service primetime-*.service 2>/dev/null) || true
for unit in $(echo "$units" | sed '/primetime-firewall/d; s/@/@*/'); do
    systemctl stop --no-block "$unit"
    systemctl kill --signal=KILL "$unit" 2>/dev/null || true
    systemctl stop "$unit"
done
systemctl stop primetime-firewall.service 2>/dev/null || true
for unit in $units; do
    rm -f etc/systemd/system/$unit etc/systemd/system/multi-user.target.wants/$(echo $unit | sed 's/@/@*/')
done
systemctl daemon-reload

# Only what the node's own installation added: an administrator may have installed more since.
if [ -e $dir/packages.before ]; then
    [ -e $dir/packages.after ] || packages >$dir/packages.after
    added=$(packages | comm -12 - $dir/packages.after | comm -13 $dir/packages.before -)
    # One that the host had removed, but not purged, keeps its settings.
    { echo "$added"; cat $dir/packages.revived 2>/dev/null; } | xargs -r dpkg --remove >/dev/null 2>&1 || true
    echo "$added" | xargs -r dpkg --purge >/dev/null 2>&1 || true
fi
if [ ! -e $dir/baked ] && [ -e $dir/taken ]; then
    userdel --force app 2>/dev/null || true
    rm -rf usr/share/primetime var/cache/varnish-*.so
fi
rm -rf $paths etc/pam.d/primetime run/primetime-*.json run/primetime-*.sock run/primetime-*.generation run/primetime-cron-leader run/primetime-resigned
tar --numeric-owner -xpf $dir/before.tar
hostname "$(cat $dir/hostname)"
sync
mv $dir $dir.new
rm -rf $dir.new
