package relay

import (
	"cmp"
	"context"
	"net"
	"strings"
	"time"
)

// Detours maps a HOST:PORT to the one to dial in its place.
type Detours map[string]string

// Dial suits an http.Transport.
func (d Detours) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, cmp.Or(d[strings.ToLower(address)], address))
}
