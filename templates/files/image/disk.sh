set -eu
work={{.Work}}
mkdir -p $work/root /boot/grub /etc/systemd/network /etc/cloud/cloud.cfg.d

# Whoever boots the disk decides who may log in, through cloud-init.
rm /etc/ssh/sshd_config.d/00-primetime.conf
echo 'LABEL=primetime / ext4 defaults,errors=remount-ro 0 1' >/etc/fstab
printf '[Match]\nName=en* eth*\n\n[Network]\nDHCP=yes\n' >/etc/systemd/network/99-dhcp.network
printf '[Service]\nExecStart=\nExecStart=/usr/lib/systemd/systemd-networkd-wait-online --any\n' |
    install -D -m 644 /dev/stdin /etc/systemd/system/systemd-networkd-wait-online.service.d/any.conf
systemctl enable systemd-networkd systemd-resolved systemd-timesyncd cloud-init-main cloud-init-local cloud-init-network cloud-config cloud-final

cat >/boot/grub/grub.cfg <<'END'
linux /vmlinuz root=LABEL=primetime ro console=tty0 console=ttyS0
initrd /initrd.img
boot
END
cp -r /usr/lib/grub/i386-pc /boot/grub/
grub-mkimage --format=i386-pc --prefix='(,msdos1)/boot/grub' --output=$work/core.img biosdisk part_msdos ext2 normal linux

# A copy, because the live root has other things mounted in it. No loop device is needed from here on.
tar -C / --one-file-system --xattrs --xattrs-include='*' --numeric-owner --exclude=.$work --exclude=./etc/resolv.conf --exclude=./etc/hosts -cf - . |
    tar -C $work/root --xattrs --xattrs-include='*' --numeric-owner -xpf -
ln -s ../run/systemd/resolve/stub-resolv.conf $work/root/etc/resolv.conf
printf '127.0.0.1 localhost\n::1 ip6-localhost ip6-loopback\n' >$work/root/etc/hosts
: >$work/root/etc/machine-id

megabytes=$(($(du -sm $work/root | cut -f1) * 5 / 4 + 3072))
truncate --size=$((megabytes + 1))M $work/raw
echo 'start=2048, type=83, bootable' | sfdisk --quiet $work/raw
mke2fs -q -t ext4 -L primetime -E offset=1048576 -d $work/root $work/raw ${megabytes}M
# GRUB's first two stages expect each other at sectors 0 and 1 unless told otherwise.
dd if=/usr/lib/grub/i386-pc/boot.img of=$work/raw bs=440 count=1 conv=notrunc status=none
dd if=$work/core.img of=$work/raw bs=512 seek=1 conv=notrunc status=none
{{- if eq .Format "qcow2"}}
qemu-img convert -f raw -O qcow2 $work/raw $work/qcow2
{{- end}}
