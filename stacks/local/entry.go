//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/stacks"
)

// GatewayCommand is the hidden verb that the CLI must route to RunGateway.
const GatewayCommand = "local-gateway"

// routes is the gateway's config.
type routes struct {
	Namespace namespace         `json:"namespace"`
	Port      int               `json:"port"`
	Balancers []string          `json:"balancers"`
	Outside   []string          `json:"outside"`  // only grows, so that each host keeps its address
	Forwards  map[string]string `json:"forwards"` // address in the fleet to endpoint outside
}

type entry struct{ *Provider }

// Entry returns the gateway, the one process with a foot in both the host's network and the fleet's.
func (p *Provider) Entry() stacks.Resource[stacks.EntrySpec, stacks.Entry] { return entry{p} }

func (e entry) file() string              { return filepath.Join(e.dir(), "gateway.json") }
func (e entry) process() container.Cgroup { return e.cgroup().Child("gateway") }

func (e entry) Inspect(context.Context, stacks.EntrySpec) (stacks.Condition, error) {
	return condition(exists(e.file()), e.process().Populated() && e.namespace().mounted()), nil
}

func (e entry) Ensure(ctx context.Context, spec stacks.EntrySpec) (stacks.Entry, error) {
	before, _ := readJSON[routes](e.file()) // there is none at first
	now := routes{Namespace: e.namespace(), Port: before.Port, Outside: before.Outside, Forwards: map[string]string{}}
	made := stacks.Entry{Hosts: map[string]string{}, Public: map[string]string{}}
	for _, balancer := range spec.Balancers {
		made.Public[balancer.Name] = address(hostNumber(balancer)).IP.String()
		now.Balancers = append(now.Balancers, made.Public[balancer.Name])
	}
	for _, forward := range spec.Forwards {
		if !slices.Contains(now.Outside, forward.Host) {
			now.Outside = append(now.Outside, forward.Host)
		}
		made.Hosts[forward.Host] = address(bridgeHost + 1 + slices.Index(now.Outside, forward.Host)).IP.String()
		now.Forwards[fmt.Sprintf("%s:%d", made.Hosts[forward.Host], forward.Port)] = forward.Target
	}
	if len(now.Outside) > 250 {
		return made, errors.New("a local fleet can forward to 250 hosts at most")
	}
	var err error
	if e.process().Populated() && cmp.Or(spec.Port, before.Port) == before.Port {
		err = writeJSON(e.file(), now)
		time.Sleep(2 * gatewayPoll)
	} else {
		err = e.startGateway(ctx, spec.Port, &now)
	}
	made.URL = fmt.Sprintf("http://127.0.0.1:%d", now.Port)
	return made, err
}

// startGateway opens the port here, so that the site is published by the time it returns.
func (e entry) startGateway(ctx context.Context, fixedPort int, config *routes) error {
	listen := func(port int) (*net.TCPListener, error) {
		return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	}
	listener, err := listen(cmp.Or(fixedPort, config.Port))
	if err != nil && fixedPort == 0 {
		listener, err = listen(0) // something took the old port while the fleet was off
	}
	if err != nil {
		return fmt.Errorf("%w; choose another provider.port", err)
	}
	defer listener.Close()
	config.Port = listener.Addr().(*net.TCPAddr).Port
	socket, socketErr := listener.File()
	self, selfErr := os.Executable()
	group, groupErr := e.process().Open(ctx)
	defer socket.Close()
	defer group.Close()
	if err := errors.Join(socketErr, selfErr, groupErr, writeJSON(e.file(), config)); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(e.dir(), "gateway.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(self, GatewayCommand, e.file())
	cmd.Env, cmd.Stderr, cmd.ExtraFiles = []string{}, log, []*os.File{socket}
	return container.Start(cmd, group)
}

func (e entry) Delete(ctx context.Context, _ stacks.EntrySpec) error {
	return errors.Join(e.process().Destroy(ctx), os.RemoveAll(e.file()))
}
