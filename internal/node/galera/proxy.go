package galera

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
)

// serverWait is how long a new connection waits for a server, and how long open ones are kept without word of a writer.
const serverWait = 15 * time.Second

// target is a server behind a route.
type target struct {
	address     string
	replica     bool
	verdict     Verdict
	answering   bool
	connections int
	// over ends the connections to it. It is nil while the target is not in use.
	over    context.Context
	end     context.CancelFunc
	unwatch context.CancelFunc
}

// route makes a cluster or a pool look like one MySQL server on this node. It is not HAProxy, which can leave a
// client hanging for good when it marks a server down in the middle of a connect.
type route struct {
	listen string

	mu      sync.Mutex
	targets map[string]*target
	writer  *target
	term    int64
	vouched time.Time
	changed chan struct{}
}

// Proxy serves the routes of nodeapi.ProxyFile until ctx ends. SIGUSR1 has it read the file again.
func Proxy(ctx context.Context) error {
	edited := make(chan os.Signal, 1)
	signal.Notify(edited, syscall.SIGUSR1)
	for routes := map[string]*route{}; ; {
		wanted, err := system.ReadJSON[[]nodeapi.DatabaseRoute](nodeapi.ProxyFile)
		if err != nil {
			return err
		}
		for _, settings := range wanted {
			if routes[settings.Listen] == nil {
				if routes[settings.Listen], err = openRoute(settings); err != nil {
					return err
				}
			}
		}
		for listen, r := range routes {
			settings := nodeapi.DatabaseRoute{}
			if at := slices.IndexFunc(wanted, func(s nodeapi.DatabaseRoute) bool { return s.Listen == listen }); at >= 0 {
				settings = wanted[at]
			}
			r.follow(ctx, settings)
		}
		select {
		case <-edited:
		case <-time.After(serverWait): // an edit that came with no signal must not lose the app its database for good
		case <-ctx.Done():
			return nil
		}
	}
}

func openRoute(settings nodeapi.DatabaseRoute) (*route, error) {
	r := &route{listen: settings.Listen, targets: map[string]*target{}, changed: make(chan struct{})}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, err
	}
	go relay.Serve(listener, r.connect)
	if !settings.Socket {
		return r, nil
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(serverSocket), 0o755), os.RemoveAll(serverSocket)); err != nil {
		return nil, err
	}
	if listener, err = net.Listen("unix", serverSocket); err != nil {
		return nil, err
	}
	go relay.Serve(listener, r.connect)
	return r, os.Chmod(serverSocket, 0o666)
}

func (r *route) follow(ctx context.Context, settings nodeapi.DatabaseRoute) {
	r.mu.Lock()
	defer r.mu.Unlock()
	addresses := slices.Concat(settings.Members, settings.Replicas)
	for address, t := range r.targets {
		if !slices.Contains(addresses, address) {
			t.unwatch()
			r.use(t, false)
			delete(r.targets, address)
		}
	}
	for i, address := range addresses {
		if r.targets[address] == nil {
			watching, unwatch := context.WithCancel(ctx)
			r.targets[address] = &target{address: address, replica: i >= len(settings.Members), unwatch: unwatch}
			go r.watch(watching, r.targets[address])
		}
	}
}

func (r *route) watch(ctx context.Context, t *target) {
	hold := memberHold
	if t.replica {
		hold = ReplicaHold
	}
	for known := ""; ctx.Err() == nil; {
		verdict, err := ask(ctx, t.address, known, hold)
		r.hear(t, verdict, err == nil)
		if known = verdict.tag(); err != nil {
			known = ""
			time.Sleep(lookEvery)
		}
	}
}

// hear moves to a writer only for a later term. A short silence cuts no connection to it, so a starved node causes
// no false failover, and a writer that has not yet learnt of its fall gets nobody back.
func (r *route) hear(t *target, verdict Verdict, answering bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.verdict, t.answering = verdict, answering; verdict.Term >= max(1, r.term) {
		r.writer, r.term, r.vouched = t, verdict.Term, time.Now()
	}
	pooled := false
	for _, other := range r.targets {
		pooled = pooled || other.replica && other.verdict.Ready
	}
	for _, other := range r.targets {
		r.use(other, other.replica && other.verdict.Ready || other == r.writer && !pooled && time.Since(r.vouched) < memberHold+serverWait)
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *route) use(t *target, wanted bool) {
	if wanted && t.over == nil {
		log.Printf("%s leads to %s", r.listen, t.address)
		t.over, t.end = context.WithCancel(context.Background())
	} else if !wanted && t.over != nil {
		t.end()
		t.over = nil
	}
}

// pick returns the least busy server in use, apart from the one that has just failed if there is another.
// A writer that disowns its role gets no new connection.
func (r *route) pick(failed *target) (best *target, over context.Context, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.targets {
		if t.over != nil && (t.replica || t.verdict.Term > 0 || !t.answering) && (best == nil || best == failed || t != failed && t.connections < best.connections) {
			best = t
		}
	}
	if best == nil {
		return nil, nil, r.changed
	}
	best.connections++
	return best, best.over, r.changed
}

func (r *route) release(t *target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.connections--
}

// connect waits through a change of writer. The server speaks first, so until its greeting the client can be
// led elsewhere unawares.
func (r *route) connect(client net.Conn) (server net.Conn, done func(), err error) {
	var failed *target
	for deadline := time.Now().Add(serverWait); time.Now().Before(deadline); {
		t, over, changed := r.pick(failed)
		if t != nil {
			if server, forget, err := greet(over, t.address, client, deadline); err == nil {
				return server, func() {
					forget()
					r.release(t)
				}, nil
			}
			r.release(t)
			failed = t
		}
		select {
		case <-changed:
		case <-time.After(lookEvery / 4):
		}
	}
	return nil, nil, errors.New("no server")
}

func greet(over context.Context, address string, client net.Conn, deadline time.Time) (server net.Conn, forget func() bool, err error) {
	if server, err = (&net.Dialer{Timeout: time.Second}).DialContext(over, "tcp", nodeapi.DatabaseAt(address)); err != nil {
		return nil, nil, err
	}
	forget = context.AfterFunc(over, func() { server.Close() })
	greeting := make([]byte, 256)
	_ = server.SetReadDeadline(deadline) // it fails only on a closed connection, as the read then does
	length, err := server.Read(greeting)
	if err = cmp.Or(err, server.SetReadDeadline(time.Time{})); err != nil {
		forget()
		return nil, nil, errors.Join(err, server.Close())
	}
	_, _ = client.Write(greeting[:length]) // the relay notices a client that has gone
	return server, forget, nil
}
