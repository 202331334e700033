package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

// snapshots returns the layers that are kept. Where a snapshot is slow and billed, one holds the whole system.
func (r *Recipe) snapshots() []layer {
	system, release := r.layers[:len(r.layers)-1], r.layers[len(r.layers)-1]
	switch r.images.Method() {
	case stacks.InPlace:
		return nil
	case stacks.Snapshotted:
		return []layer{{id: r.System, label: "system: Debian 13, the daemons and the packages", build: func(ctx context.Context, builder *remote.Host, say plan.Say) error {
			for _, l := range system {
				if err := l.build(ctx, builder, say); err != nil {
					return fmt.Errorf("%s: %w", l.label, err)
				}
			}
			return nil
		}}, release}
	}
	return r.layers
}

// Plan adds a step for each layer that is not cached, and returns the last one, or nil.
func (r *Recipe) Plan(ctx context.Context, p *plan.Plan) (last *plan.Step, err error) {
	for _, l := range r.snapshots() {
		if cached, err := r.images.Has(ctx, l.id); err != nil {
			return nil, err
		} else if cached {
			continue
		}
		last = p.Add(plan.Step{
			Node: "image", Text: "build " + l.label, Timeout: r.project.Timeouts.Build.D(), Needs: []*plan.Step{last},
			Run: func(ctx context.Context, say plan.Say) error { return r.bake(ctx, l, say) },
		})
	}
	return last, nil
}

func (r *Recipe) bake(ctx context.Context, l layer, say plan.Say) (err error) {
	builder, host, err := r.startBuilder(ctx, l.parent)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, builder.Close()) }()
	defer host.Close()
	if err := l.build(ctx, host, say); err != nil {
		return err
	}
	if say("saving the layer"); r.images.Method() == stacks.Snapshotted {
		if err := host.Script(ctx, string(templates.Render(templates.Seal{})), nil); err != nil {
			return err
		}
	}
	return builder.Snapshot(ctx, l.id, l.label)
}

// startBuilder uses keys of its own, which open nothing else and die with it.
func (r *Recipe) startBuilder(ctx context.Context, parent string) (stacks.Builder, *remote.Host, error) {
	seed := credentials.NewSeed()
	hostKey, login := seed.HostKey("builder", 0), seed.OperatorKey()
	builder, err := r.images.StartBuilder(ctx, parent, stacks.Identity{HostKey: hostKey.Private(), AuthorizedKey: login.Public()})
	if err != nil {
		return nil, nil, err
	}
	host := &remote.Host{Dial: builder.Dial, HostKey: hostKey.Signer().PublicKey(), Login: login.Signer(), Program: r.program}
	if r.images.Method() != stacks.Snapshotted {
		return builder, host, nil
	}
	booting, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	// A vendor's sshd may answer with a key of its own until cloud-init has given it ours.
	err = wait.Until(booting, time.Second, func() error { return host.Script(booting, string(templates.Render(templates.Begin{})), nil) })
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("the builder has not come up: %w", err), builder.Close())
	}
	return builder, host, nil
}

// OpenRelease returns the built release, for nodes that already run. Call done when it has been shipped.
func (r *Recipe) OpenRelease(ctx context.Context, say plan.Say) (source release.Source, done func(), err error) {
	if r.project.App.Build == "" {
		return r.source, func() {}, nil
	}
	baked, err := r.images.Has(ctx, r.Image)
	if err != nil {
		return nil, nil, err
	}
	parent := r.System
	if baked {
		parent = r.Image
	}
	builder, host, err := r.startBuilder(ctx, parent)
	if err != nil {
		return nil, nil, err
	}
	done = func() {
		host.Close()
		_ = builder.Close() // the next build sweeps up what this leaves
	}
	if !baked {
		if err := r.installRelease(ctx, host, say); err != nil {
			done()
			return nil, nil, err
		}
	}
	return release.OnHost{Host: host, ID: r.Release}, done, nil
}

func runNarrated(ctx context.Context, host *remote.Host, script string, say plan.Say) error {
	kept := &tail.Buffer{Limit: 2500}
	output := io.MultiWriter(kept, &narrator{say: say})
	if err := host.Run(ctx, remote.Command{Line: script, Stdout: output, Stderr: output}); err != nil {
		return fmt.Errorf("%w\n%s", err, kept)
	}
	return nil
}

// narrator passes on a line of a long script's output now and then, to show that it is alive.
type narrator struct {
	say  plan.Say
	mu   sync.Mutex
	last time.Time
}

func (n *narrator) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := bytes.FieldsFunc(p, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) > 0 && time.Since(n.last) > 5*time.Second {
		n.last = time.Now()
		n.say("%.100s", lines[len(lines)-1])
	}
	return len(p), nil
}
