package lobby

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/rpc"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
)

// Calls is what balancers ask of each other.
type Calls struct{ desk *desk }

// Greet shares what the two balancers know.
func (c Calls) Greet(greeting Greeting, news *News) error {
	*news = c.desk.news(greeting)
	return nil
}

// Ask fails on a balancer that does not lead.
func (c Calls) Ask(ticket room.Ticket, verdict *room.Verdict) (err error) {
	*verdict, err = c.desk.decide(ticket)
	return err
}

// Delivered spends a ticket for good.
func (c Calls) Delivered(ticket uint64, _ *bool) error {
	c.desk.spend(ticket)
	return nil
}

// mutualTLS has both ends show the fleet's one certificate for the room, so that no app can hand out places.
func mutualTLS(config nodeapi.RoomConfig) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(config.Certificate, config.Key)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: trusted, ServerName: pair.Leaf.Subject.CommonName,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

func endpoint(address string) string { return fmt.Sprintf("%s:%d", address, nodeapi.RoomPort) }

// link is a connection to another balancer, made again after any failure.
type link struct {
	address string
	tls     *tls.Config

	mu     sync.Mutex
	client *rpc.Client
}

func (l *link) connect(ctx context.Context) (*rpc.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client == nil {
		conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: silence / 2}, Config: l.tls}).DialContext(ctx, "tcp", endpoint(l.address))
		if err != nil {
			return nil, err
		}
		l.client = rpc.NewClient(conn)
	}
	return l.client, nil
}

func (l *link) drop(client *rpc.Client) {
	l.mu.Lock()
	if l.client == client {
		l.client = nil
	}
	l.mu.Unlock()
	client.Close()
}

func (l *link) call[Result any](ctx context.Context, method string, request any) (result Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	client, err := l.connect(ctx)
	if err != nil {
		return result, err
	}
	// A balancer that loses power closes nothing. Closing from here ends every call that waits on it.
	defer time.AfterFunc(silence, func() { l.drop(client) }).Stop()
	err = client.Call("Calls."+method, request, &result)
	if _, answered := err.(rpc.ServerError); err != nil && !answered { //nolint:errorlint // it is never wrapped
		l.drop(client)
	}
	return result, err
}
