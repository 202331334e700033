package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
)

// converse keeps a lease going for as long as an operation runs, or until release is closed.
func converse[Request any](ctx context.Context, host *remote.Host, op nodeapi.Stream[Request], request Request, output io.Writer, release <-chan struct{}) error {
	input, beats := io.Pipe()
	defer input.Close()
	go func() {
		defer beats.Close()
		for {
			if _, err := beats.Write([]byte{nodeapi.LeaseBeat}); err != nil {
				return
			}
			select {
			case <-release:
				return
			case <-time.After(nodeapi.LeaseLife / 6):
			}
		}
	}()
	return host.Converse(ctx, op, request, input, output)
}

type signal struct{ raise func() }

func (s signal) Write(p []byte) (int, error) {
	s.raise()
	return len(p), nil
}

// engageUnderstudies returns once every web node sends the rehearsal's requests to a copy of the app.
func (r *rehearsal) engageUnderstudies(ctx context.Context, given map[string]string) (dismiss func() error, err error) {
	secrets := map[string]string{}
	maps.Copy(secrets, given)
	for name, value := range given {
		if r.access.Reporter.Hide(value); len(value) >= 12 && value == r.settings.appSecrets()[name] {
			r.warn("%s is the same in rehearsal.secrets as in the real app", name)
		}
	}
	real, scratch := config.DatabaseVariables(r.settings.appSecrets()["DATABASE_URL"]), config.DatabaseVariables(given["DATABASE_URL"])
	if r.settings.Config.Database.External && (scratch == nil || scratch["DB_NAME"] == real["DB_NAME"] && scratch["DB_HOST"] == real["DB_HOST"]) {
		return func() error { return nil }, fault.Refused("journeys that write need a scratch database, and Primetime never touches an external server; make one, and put its DATABASE_URL in the file that rehearsal.secrets names")
	}
	// They are let go in turn, the app before its data, and even after a Ctrl-C.
	holding, abandon := context.WithTimeout(context.WithoutCancel(ctx), rehearsalLimit+5*time.Minute)
	var dismissals []func() error
	dismiss = func() (err error) {
		defer abandon()
		defer time.AfterFunc(2*time.Minute, abandon).Stop()
		for _, one := range slices.Backward(dismissals) {
			err = errors.Join(err, one())
		}
		return err
	}
	data := slices.DeleteFunc(slices.Clone(r.staying), func(node topology.Node) bool {
		return node.Role != topology.Redis && node.Role != topology.Memcached && !r.seen[node.Name].Database.Writer
	})
	for _, nodes := range [][]topology.Node{data, r.role(topology.Web)} {
		steps, release := &plan.Plan{}, make(chan struct{})
		var held errgroup.Group
		dismissals = append(dismissals, func() error {
			close(release)
			return held.Wait()
		})
		for _, node := range nodes {
			text := map[topology.Role]string{topology.DB: "copy the data to a scratch database", topology.Web: "start a copy of the app, cut off from the world"}[node.Role]
			steps.Add(plan.Step{Node: node.Name, Text: cmp.Or(text, "start a scratch store"), Timeout: rehearsalLimit, Run: func(ctx context.Context, _ plan.Say) error {
				ready, failed := make(chan struct{}), make(chan error, 1)
				held.Go(func() error {
					err := converse(holding, r.Host(node.Name), nodeapi.HoldUnderstudy, r.describe(node.Name).Understudy(secrets), signal{sync.OnceFunc(func() { close(ready) })}, release)
					if failed <- err; !closed(ready) {
						return nil
					}
					return about(node.Name, err)
				})
				select {
				case <-ready:
					return r.proveDiverted(ctx, node)
				case err := <-failed:
					return err
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}})
		}
		if err := r.run(ctx, steps); err != nil {
			return dismiss, err
		}
	}
	r.order.Host = r.fleet().RehearsalHost()
	return dismiss, nil
}

// proveDiverted asks by way of Varnish and nginx, as the crowd will.
func (r *rehearsal) proveDiverted(ctx context.Context, node topology.Node) error {
	if node.Role != topology.Web {
		return nil
	}
	answer, err := r.Host(node.Name).Call(ctx, nodeapi.FetchPage, nodeapi.PageRequest{Origin: "http://" + r.fleet().RehearsalHost(), Path: nodeapi.HealthPath})
	if err == nil && answer.Header.Get(nodeapi.RehearsalHeader) == "" {
		return fault.Refused("its nginx would pass the crowd to the real app; restart it with `primetime exec %s -- systemctl restart nginx`", node.Name)
	}
	return err
}
