package cloud

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"
)

const (
	inFlight       = 50
	requestTimeout = 20 * time.Second
)

// Pacing keeps an API's clients within its limits.
type Pacing struct {
	// Refill is how often the hourly budget gains a request. Calls slow to that when the budget is nearly spent.
	Refill time.Duration
	// Spent explains an answer of 429 that no short wait would get past, and is otherwise nil.
	Spent func(http.Header) error
	// Wait holds a request back for any other limit.
	Wait func(*http.Request) error
	// Unusable fails every call, as for a missing token.
	Unusable error
}

type pacer struct {
	Pacing
	next    http.RoundTripper
	slots   chan struct{}
	low     atomic.Bool
	trickle *rate.Limiter
}

func (p *pacer) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.Unusable != nil {
		return nil, Refusal{p.Unusable}
	}
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
	if p.low.Load() {
		if err := p.trickle.Wait(request.Context()); err != nil {
			return nil, err
		}
	}
	if p.Wait != nil {
		if err := p.Wait(request); err != nil {
			return nil, err
		}
	}
	response, err := p.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	remaining, unknown := strconv.Atoi(response.Header.Get("RateLimit-Remaining"))
	p.low.Store(unknown == nil && remaining <= 2*inFlight)
	if response.StatusCode == http.StatusTooManyRequests && p.Spent != nil {
		if err := p.Spent(response.Header); err != nil {
			response.Body.Close()
			return nil, Refusal{err}
		}
	}
	return response, nil
}

type byMethod struct{ reads, changes http.RoundTripper }

func (b byMethod) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return b.reads.RoundTrip(request)
	}
	return b.changes.RoundTrip(request)
}

// Client repeats a read that fails, and a change only if it was turned away unread. The vendors' own clients would
// repeat a create.
func (p Pacing) Client() *http.Client {
	next := http.DefaultTransport.(*http.Transport).Clone()
	next.ResponseHeaderTimeout, next.MaxIdleConnsPerHost = requestTimeout, inFlight
	paced := &http.Client{Transport: &pacer{Pacing: p, next: next, slots: make(chan struct{}, inFlight), trickle: rate.NewLimiter(rate.Every(p.Refill), 1)}}
	retrying := func(policy retryablehttp.CheckRetry) http.RoundTripper {
		return &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
			HTTPClient: paced, CheckRetry: policy, Backoff: retryablehttp.DefaultBackoff, ErrorHandler: retryablehttp.PassthroughErrorHandler,
			RetryMax: 6, RetryWaitMin: 500 * time.Millisecond, RetryWaitMax: 15 * time.Second,
		}}
	}
	return &http.Client{Transport: byMethod{
		reads: retrying(func(ctx context.Context, response *http.Response, err error) (bool, error) {
			if errors.As(err, new(Refusal)) {
				return false, nil
			}
			return retryablehttp.DefaultRetryPolicy(ctx, response, err)
		}),
		changes: retrying(func(_ context.Context, response *http.Response, _ error) (bool, error) {
			return response != nil && response.StatusCode == http.StatusTooManyRequests, nil
		}),
	}}
}

// Window allows Count calls in any stretch of Length. A token bucket cannot say that without wasting half of it.
type Window struct {
	Count  int
	Length time.Duration

	mu    sync.Mutex
	turns []time.Time
}

// Wait returns at the caller's turn.
func (w *Window) Wait(ctx context.Context) error {
	w.mu.Lock()
	turn := time.Now()
	if len(w.turns) == w.Count {
		if free := w.turns[0].Add(w.Length); free.After(turn) {
			turn = free
		}
		w.turns = w.turns[1:]
	}
	w.turns = append(w.turns, turn)
	w.mu.Unlock()
	return sleep(ctx, time.Until(turn))
}
