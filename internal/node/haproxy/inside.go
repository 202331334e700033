package haproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Inside sends requests to this node's balancer, which believes their forwarding headers. It keeps no connection,
// which would hold up a reload.
var Inside = &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "unix", nodeapi.InsideSocket)
}}

// Purge empties the balancer's cache, by changing a part of every key.
func Purge(ctx context.Context, _ nodeapi.None) error {
	return unlessStopped(balancer.tell(ctx, fmt.Sprintf("set map %s era %d", nodeapi.CacheEraFile, time.Now().UnixMilli())))
}

// ReloadBalancer has HAProxy read its files again, if it is running.
func ReloadBalancer(ctx context.Context) error { return unlessStopped(balancer.Reload(ctx)) }

func unlessStopped(err error) error {
	if errors.Is(err, ErrNotRunning) {
		return nil
	}
	return err
}
