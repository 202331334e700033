//go:build linux

package local

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/primetime-cli/primetime/internal/relay"
)

const gatewayPoll = 250 * time.Millisecond

type gateway struct {
	routes    atomic.Pointer[routes]
	turn      atomic.Uint64
	listeners map[string]net.Listener
}

// RunGateway publishes the balancers on the socket that it inherits, and carries the fleet's forwarded
// connections out. It follows its config file, and ends when that is removed.
func RunGateway(file string) error {
	visitors, err := net.FileListener(os.NewFile(3, "visitors"))
	if err != nil {
		return err
	}
	g := &gateway{listeners: map[string]net.Listener{}}
	for ; ; time.Sleep(gatewayPoll) {
		current, err := readJSON[routes](file)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			continue // out of descriptors, say: keep the routes it has
		}
		if g.routes.Swap(&current) == nil {
			go relay.Serve(visitors, g.dialBalancer)
		}
		g.followForwards(current)
	}
}

// dialBalancer tries each in turn, as a browser does with a name that has several addresses.
func (g *gateway) dialBalancer(net.Conn) (conn net.Conn, _ func(), err error) {
	current, first := g.routes.Load(), g.turn.Add(1)
	err = errors.New("no balancer")
	for i := range uint64(len(current.Balancers)) {
		target := current.Balancers[(first+i)%uint64(len(current.Balancers))]
		if conn, err = current.Namespace.dial(context.Background(), target, 3500*time.Millisecond); err == nil {
			break
		}
	}
	return conn, nil, err
}

func (g *gateway) followForwards(current routes) {
	for inside, listener := range g.listeners {
		if current.Forwards[inside] == "" {
			listener.Close()
			delete(g.listeners, inside)
		}
	}
	for inside := range current.Forwards {
		if g.listeners[inside] != nil {
			continue
		}
		listener, err := listenInside(current.Namespace, inside)
		if err != nil {
			log.Printf("forward %s: %v", inside, err)
			continue
		}
		g.listeners[inside] = listener
		go relay.Serve(listener, func(net.Conn) (net.Conn, func(), error) {
			conn, err := net.DialTimeout("tcp", g.routes.Load().Forwards[inside], 10*time.Second)
			return conn, nil, err
		})
	}
}

func listenInside(fleet namespace, endpoint string) (listener net.Listener, err error) {
	err = fleet.do(func() error {
		host, _, _ := net.SplitHostPort(endpoint)
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		if err := netlink.AddrReplace(bridge, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(host), Mask: address(0).Mask}}); err != nil {
			return err
		}
		listener, err = net.Listen("tcp4", endpoint)
		return err
	})
	return listener, err
}
