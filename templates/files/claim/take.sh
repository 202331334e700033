{{template "paths.sh" .}}
if [ ! -e $dir ]; then
    . /etc/os-release
    [ "$ID ${VERSION_ID:-} $(uname -m)" = "debian 13 x86_64" ] && [ -d /run/systemd/system ] || refuse "it is not Debian 13 for x86-64 with systemd"
    grep -q -- '-- {{.Private}}$' /proc/net/fib_trie || refuse "it does not have the address {{.Private}}; correct its private key in provider.hosts"
    if [ ! -e etc/primetime/system ]; then
        for program in haproxy varnishd nginx sendmail mariadbd mysqld redis-server memcached; do
            ! command -v $program >/dev/null || refuse "it has its own $program, which a node would take over; remove that, or use another host"
        done
        # Each listener but those on loopback, as a hexadecimal address and port.
        listening=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" && $2 !~ /^(......7F|0+1000000):/ { print $2 }')
        for port in{{range .InnerPorts}} {{.}}{{end}}; do
            ! echo "$listening" | grep -q ":$(printf %04X $port)$" ||
                refuse "something on it listens on port $port, which a node would take or close; move that to another port, or use another host"
        done
        for taken in var/lib/mysql var/lib/redis srv/app; do
            [ ! -e $taken ] || refuse "it has its own /$taken, which a node would overwrite; move that away"
        done
        ! getent passwd app >/dev/null && ! getent passwd 1500 >/dev/null || refuse "it has a user named app or numbered 1500, which the app needs; use another host"
    fi
    mkdir -m 700 $dir.new
    tar --numeric-owner -cf $dir.new/before.tar $(ls -d $paths 2>/dev/null)
    hostname >$dir.new/hostname
    printf %s {{.Claim}} >$dir.new/claim.json
    sync $dir.new/*
    mv $dir.new $dir
fi
[ "$(cat $dir/claim.json)" = {{.Claim}} ] || refuse "another node has just taken it"

if [ ! -e $dir/taken ]; then
{{template "door.sh" .}}
    [ ! -e etc/primetime/system ] || mv etc/primetime/system $dir/baked
    grep -q ' {{.Name}}$' etc/hosts || echo '{{.Private}} {{.Name}}' >>etc/hosts
    echo {{.Name}} >etc/hostname
    hostname {{.Name}}
    if [ -d etc/cloud/templates ]; then
        echo 'preserve_hostname: true' >etc/cloud/cloud.cfg.d/99-primetime.cfg
        # If cloud-init rewrites /etc/hosts at a boot, it is then with what the file already holds.
        ln -sf /etc/hosts etc/cloud/templates/hosts.debian.tmpl
    fi
    touch $dir/taken
    sync
fi
