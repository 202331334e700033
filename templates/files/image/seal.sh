set -eu
cloud-init clean --logs --seed
rm -rf /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /var/log/journal/* /var/lib/dhcp/* /var/lib/dhcpcd/*
: >/etc/machine-id
# Without PAM, sshd turns even a key away from an account that is locked. This one only has no password.
usermod --password '*' root
sync
