// Package cache empties and fills a node's page cache.
package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const varnish = "http://" + nodeapi.CacheAdmin

// Purge drops the URLs that match a pattern from Varnish. It causes no stampede: each is fetched once, however
// many visitors ask.
func Purge(ctx context.Context, pattern string) error {
	response, err := system.Fetch(ctx, system.Direct, "BAN", varnish+"/", http.Header{nodeapi.PurgeHeader: {pattern}})
	if errors.Is(err, syscall.ECONNREFUSED) { // a Varnish that is not running has none
		return nil
	} else if err == nil && response.Code != http.StatusOK {
		return fmt.Errorf("the purge was refused: %s", response.Status)
	}
	return err
}

// WarmNode fills Varnish.
func WarmNode(ctx context.Context, warming nodeapi.Warming) (nodeapi.Warmed, error) {
	return warm(ctx, system.Direct, warming)
}

// WarmBalancer fills the balancer's cache from the nodes'.
func WarmBalancer(ctx context.Context, warming nodeapi.Warming) (nodeapi.Warmed, error) {
	return warm(ctx, haproxy.Inside, warming)
}

func warm(ctx context.Context, via *http.Transport, warming nodeapi.Warming) (nodeapi.Warmed, error) {
	warmed := nodeapi.Warmed{Refused: map[string]string{}}
	var mu sync.Mutex
	var fetches errgroup.Group
	fetches.SetLimit(2) // the app may be serving visitors too
	for _, origin := range warming.Origins {
		site, err := url.Parse(origin)
		if err != nil {
			return warmed, err
		}
		for path, kind := range warming.Paths {
			fetches.Go(func() error {
				header := asVisitor(site)
				maps.Copy(header, http.Header{
					"Accept-Encoding": {"gzip"}, "User-Agent": {"primetime-warm"}, nodeapi.CacheableHeader: {string(kind)}, nodeapi.AdmittedHeader: {"warm"},
				})
				response, err := system.Fetch(ctx, via, http.MethodGet, varnish+path, header)
				if err != nil {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				if reason := refusal(response); reason != "" {
					warmed.Refused[origin+path] = reason
				} else {
					warmed.Stored++
				}
				return nil
			})
		}
	}
	return warmed, fetches.Wait()
}

func refusal(response system.Answer) string {
	switch {
	case response.Code != http.StatusOK:
		return "it answers " + response.Status
	case response.Header.Get("Primetime-Cache") != "bypass":
		return ""
	case response.Header.Get("Set-Cookie") != "":
		return "it sets a cookie; stop that, or list it in cache.drop_cookies"
	}
	return fmt.Sprintf("its size or its Cache-Control (%q) forbids it", response.Header.Get("Cache-Control"))
}
