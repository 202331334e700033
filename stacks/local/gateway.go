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
	"golang.org/x/sys/unix"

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

// portFor lets one published port serve both of a balancer's: a TLS handshake starts with a byte that no method does.
func portFor(visitor net.Conn) (string, error) {
	const handshake = 0x16
	raw, err := visitor.(*net.TCPConn).SyscallConn()
	if err != nil {
		return "", err
	}
	var first [1]byte
	_ = visitor.SetReadDeadline(time.Now().Add(30 * time.Second))
	err = raw.Read(func(socket uintptr) bool {
		_, _, err := unix.Recvfrom(int(socket), first[:], unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(err, visitor.SetReadDeadline(time.Time{})); first[0] == handshake {
		return "443", err
	}
	return "80", err
}

// dialBalancer does as a browser does with a name that has several addresses: it is soon on to the next.
func (g *gateway) dialBalancer(visitor net.Conn) (conn net.Conn, _ func(), err error) {
	port, err := portFor(visitor)
	if err != nil {
		return nil, nil, err
	}
	current, first := g.routes.Load(), g.turn.Add(1)
	err = errors.New("no balancer")
	for _, patience := range []time.Duration{200 * time.Millisecond, 3500 * time.Millisecond} {
		for i := range uint64(len(current.Balancers)) {
			target := current.Balancers[(first+i)%uint64(len(current.Balancers))]
			if conn, err = current.Namespace.dial(context.Background(), net.JoinHostPort(target, port), patience); err == nil {
				return conn, nil, nil
			}
		}
	}
	return nil, nil, err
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
