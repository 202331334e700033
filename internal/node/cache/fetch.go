package cache

import (
	"context"
	"net/http"
	"net/url"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// FetchOwn gets a page from this node.
func FetchOwn(ctx context.Context, page nodeapi.PageRequest) (nodeapi.Fetched, error) {
	return Fetch(ctx, nodeapi.CacheAdmin, page)
}

// Fetch gets a page from the Varnish at an address, which passes it on because no balancer has called it cacheable.
func Fetch(ctx context.Context, address string, page nodeapi.PageRequest) (fetched nodeapi.Fetched, err error) {
	const redirects = 5
	target, err := url.Parse(page.Origin + page.Path)
	if err != nil {
		return fetched, err
	}
	header, host := asVisitor(target), target.Host
	if page.Cookie != "" {
		header.Set("Cookie", page.Cookie)
	}
	for range redirects {
		answer, err := system.Fetch(ctx, system.Direct, http.MethodGet, "http://"+address+target.RequestURI(), header)
		if err != nil {
			return fetched, err
		}
		fetched.Code, fetched.Header, fetched.Body = answer.Code, answer.Header, answer.Body
		for _, cookie := range (&http.Response{Header: answer.Header}).Cookies() {
			if cookie.Value != "" && cookie.MaxAge >= 0 {
				fetched.Cookies = append(fetched.Cookies, cookie.Name+"="+cookie.Value)
			}
		}
		next := answer.Header.Get("Location")
		if target, err = target.Parse(next); next == "" || err != nil || target.Host != host {
			break
		}
		header.Set("X-Forwarded-Proto", target.Scheme)
	}
	return fetched, nil
}

// asVisitor has the headers that a balancer would pass on.
func asVisitor(site *url.URL) http.Header {
	return http.Header{
		"Host": {site.Host}, "X-Forwarded-Proto": {site.Scheme}, "X-Forwarded-For": {"127.0.0.1"}, "X-Real-Ip": {"127.0.0.1"},
		"Accept": {"text/html,*/*"}, "User-Agent": {"primetime"},
	}
}
