package galera

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	termHeader = "Term"
	// writerWait is how long a new connection waits for a writer, and how long open ones are kept without one.
	writerWait = 15 * time.Second
)

// reign is one node's time as the writer. Its connections end with it.
type reign struct {
	address string
	over    context.Context
	end     context.CancelFunc
}

// proxy makes the cluster look like one MySQL server on this node. It is not HAProxy, which can leave a client
// hanging for good when it marks a server down in the middle of a connect.
type proxy struct {
	mu      sync.Mutex
	current *reign // nil while there is no writer
}

// Proxy leads the node's database connections to the writer, until ctx ends.
func Proxy(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(serverSocket), 0o755), os.RemoveAll(serverSocket)); err != nil {
		return err
	}
	p := &proxy{}
	for network, address := range map[string]string{"tcp": "127.0.0.1:3306", "unix": serverSocket} { // the second is what "localhost" means
		listener, err := net.Listen(network, address)
		if err != nil {
			return err
		}
		go relay.Serve(listener, p.connect)
	}
	if err := os.Chmod(serverSocket, 0o666); err != nil {
		return err
	}
	for confirmed := time.Now(); ctx.Err() == nil; {
		pause := lookEvery
		if p.follow(ctx) {
			confirmed, pause = time.Now(), time.Second/2
		} else if time.Since(confirmed) > writerWait {
			p.crown("")
		}
		time.Sleep(pause)
	}
	return nil
}

func (p *proxy) reigning() *reign {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// follow reports whether there is a writer. Silence alone cuts no connection, so a starved node causes no false
// failover: only another node's claim does.
func (p *proxy) follow(ctx context.Context) bool {
	if current := p.reigning(); current != nil && termOf(ctx, current.address) > 0 {
		return true
	}
	settings, _ := system.ReadJSON[nodeapi.Members](nodeapi.MembersFile) // read each time, so that it needs no restart
	addresses := slices.Collect(maps.Values(settings.Addresses))
	terms, _ := wait.Map(addresses, func(address string) (int64, error) { return termOf(ctx, address), nil })
	if len(terms) == 0 || slices.Max(terms) == 0 {
		return false
	}
	p.crown(addresses[slices.Index(terms, slices.Max(terms))])
	return true
}

func (p *proxy) crown(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil && p.current.address == address {
		return
	} else if p.current != nil {
		p.current.end()
	}
	if p.current = nil; address != "" {
		log.Printf("the writer is %s", address)
		p.current = &reign{address: address}
		p.current.over, p.current.end = context.WithCancel(context.Background())
	}
}

// termOf returns the term in which a node is the writer, or 0.
func termOf(ctx context.Context, address string) int64 {
	ctx, cancel := context.WithTimeout(ctx, time.Second/2)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d", address, nodeapi.MonitorPort), nil)
	if err != nil {
		return 0
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	term, _ := strconv.ParseInt(response.Header.Get(termHeader), 10, 64)
	return term
}

// connect waits through a change of writer. The server speaks first, so until its greeting the client can be
// led elsewhere unawares.
func (p *proxy) connect(client net.Conn) (server net.Conn, done func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), writerWait)
	defer cancel()
	greeting := make([]byte, 256)
	err = wait.Until(ctx, lookEvery, func() error {
		current := p.reigning()
		if current == nil {
			return errors.New("no writer")
		}
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(current.over, "tcp", current.address+":3306")
		if err != nil {
			return err
		}
		forget := context.AfterFunc(current.over, func() { conn.Close() })
		n, err := conn.Read(greeting)
		if err != nil {
			forget()
			return errors.Join(err, conn.Close())
		}
		server, done, greeting = conn, func() { forget() }, greeting[:n]
		return nil
	})
	if err == nil {
		_, _ = client.Write(greeting) // the relay notices a client that has gone
	}
	return server, done, err
}
