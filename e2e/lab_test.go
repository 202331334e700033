package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"github.com/primetime-cli/primetime/internal/container"
	pipes "github.com/primetime-cli/primetime/internal/relay"
)

// lab is a sealed network that plays the internet: a public bridge, on which the operator sits too, and a private
// one. Its only way out is a proxy for Debian's archive.
type lab struct {
	t *testing.T
	namespace
}

const (
	labAddress = "198.18.0.1"
	aptProxy   = labAddress + ":3142"
)

// namespace lives as long as its handle or any process in it, so a killed test leaves none behind.
type namespace struct{ netns.NsHandle }

func newNamespace() (n namespace, err error) {
	err = container.OnOwnThread(func() (err error) {
		n.NsHandle, err = netns.New()
		return err
	})
	return n, err
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(n.NsHandle)) }

func (n namespace) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + n.path(), program}, args...)...)
}

// ip runs lines of iproute2 inside.
func (n namespace) ip(format string, args ...any) error {
	cmd := n.command(context.Background(), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format+"\n", args...))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %s", fmt.Sprintf(format, args...), output)
	}
	return nil
}

func inside[T any](n namespace, work func() (T, error)) (made T, err error) {
	err = container.OnOwnThread(func() (err error) {
		if err = netns.Set(n.NsHandle); err == nil {
			made, err = work()
		}
		return err
	})
	return made, err
}

func newLab(t *testing.T) *lab {
	n, err := newNamespace()
	check(t, err)
	t.Cleanup(func() { n.Close() })
	l := &lab{t, n}
	// A bridge with no address of its own would take another each time a port came or went.
	check(t, l.ip("link set lo up\nlink add public address 02:00:00:00:00:01 up type bridge\nlink add private up type bridge\naddress add %s/16 dev public", labAddress))
	archive := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}
	proxy := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "deb.debian.org" {
			http.Error(w, "only Debian's archive is forwarded", http.StatusForbidden)
			return
		}
		archive.ServeHTTP(w, r)
	})}
	listener := l.listen(aptProxy)
	go func() { _ = proxy.Serve(listener) }()
	t.Cleanup(func() { proxy.Close() })
	return l
}

func (l *lab) listen(address string) net.Listener {
	listener, err := inside(l.namespace, func() (net.Listener, error) { return net.Listen("tcp4", address) })
	check(l.t, err)
	return listener
}

func (l *lab) dial(address string) (net.Conn, error) {
	return inside(l.namespace, func() (net.Conn, error) { return net.DialTimeout("tcp4", address, time.Second) })
}

// publish returns a URL on this machine's loopback that leads to one in the lab.
func (l *lab) publish(url string) string {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	check(l.t, err)
	l.t.Cleanup(func() { listener.Close() })
	go pipes.Serve(listener, func(net.Conn) (net.Conn, func(), error) {
		conn, err := l.dial(strings.TrimPrefix(url, "http://") + ":80")
		return conn, nil, err
	})
	return "http://" + listener.Addr().String()
}
