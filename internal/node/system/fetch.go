package system

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Direct keeps no connection that would hold up a draining process.
var Direct = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

// Answer is a response, with a body that may be cut short.
type Answer struct {
	Code   int
	Status string
	Header http.Header
	Body   []byte
}

// Start is the first words of the body.
func (a Answer) Start() string {
	return strings.Join(strings.Fields(string(a.Body[:min(len(a.Body), 400)])), " ")
}

// Fetch follows no redirect. It reads to the end, because hanging up early would show in the app's log.
func Fetch(ctx context.Context, via *http.Transport, method, url string, header http.Header) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return Answer{}, err
	}
	request.Header, request.Host = header, header.Get("Host")
	response, err := via.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, nodeapi.MaxPageBytes))
	_, _ = io.CopyN(io.Discard, response.Body, 64<<20)
	return Answer{response.StatusCode, response.Status, response.Header, body}, nil
}
