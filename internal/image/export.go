package image

import (
	"context"
	"errors"
	"io"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

// bootPackages are what a virtual machine needs that a container does not, and the tools that make its disk.
const bootPackages = "linux-image-cloud-amd64 initramfs-tools grub-pc-bin udev dbus e2fsprogs fdisk sudo qemu-utils " +
	"cloud-init cloud-guest-utils netplan.io systemd-timesyncd"

// PlanExport writes the golden image as a disk that boots by itself, in the format qcow2 or raw.
func PlanExport(ctx context.Context, project *config.Project, images stacks.Images, format, path string) (*plan.Plan, error) {
	if images.Architecture() != "amd64" {
		return nil, fault.Usage("a disk can be exported only on an x86-64 machine")
	}
	r, err := newRecipe(project, images, true)
	if err != nil {
		return nil, err
	}
	p := &plan.Plan{}
	built, err := r.Plan(ctx, p)
	p.Add(plan.Step{
		Node: "image", Text: "make a bootable disk of it", Needs: []*plan.Step{built}, Timeout: project.Timeouts.Build.D(),
		Run: func(ctx context.Context, say plan.Say) error {
			return userfs.WriteStream(path, func(file io.Writer) error { return r.export(ctx, format, file, say) })
		},
	})
	return p, err
}

func (r *Recipe) export(ctx context.Context, format string, file io.Writer, say plan.Say) (err error) {
	builder, host, err := r.startBuilder(ctx, r.Image)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, builder.Close()) }()
	defer host.Close()
	disk := templates.Disk{Work: "/var/tmp/primetime-disk", Format: format}
	// The resolver's package would replace resolv.conf, which a builder has mounted and still needs.
	resolver := "cd /tmp && apt-get download -q systemd-resolved && unshare --mount sh -c 'umount /etc/resolv.conf && dpkg --install systemd-resolved_*.deb' && rm ./*.deb"
	for _, script := range []templates.Template{templates.Layer{Packages: bootPackages, Steps: resolver}, disk} {
		if err := runNarrated(ctx, host, string(templates.Render(script)), say); err != nil {
			return err
		}
	}
	say("copying it")
	return host.Run(ctx, remote.Command{Line: "cat " + disk.Work + "/" + format, Stdout: file})
}
