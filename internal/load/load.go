// Package load plays a crowd against a fleet's balancers, and works out what the fleet can take.
package load

import (
	"context"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Generate runs an Order on a node, and writes its Result as gob. It stops when its lease does.
var Generate = nodeapi.Stream[Order]{Name: "generate"}

// Site is the fleet, as a visitor meets it. Whatever a page links to, no address but a balancer's is ever dialled.
type Site struct {
	Balancers []string
	TLS       bool
	// Origin is what the app takes itself for, and Names are its other names. Host is what is sent.
	Origin, Host string
	Names        []string
}

// Order is one burst. Visitors arrive on time however slowly they are served.
type Order struct {
	Site
	Journeys  []config.Journey
	Returning int
	Rate      float64 // visitors a second, once the ramp is over
	Ramp      time.Duration
	Hold      time.Duration
	// Patience ends the burst early, once a request has waited that long. Timeout ends the request.
	Patience, Timeout time.Duration
	// First numbers the first visitor.
	First int64
	// Trial sends one visitor on each journey, in place of a burst.
	Trial bool
}

// mostAtOnce bounds the generator's memory and descriptors.
const mostAtOnce = 8000

// due is when a visitor should arrive.
func (o Order) due(visitor uint64) time.Duration {
	ramp, n := o.Ramp.Seconds(), float64(visitor)
	seconds := ramp/2 + n/o.Rate
	if seconds < ramp {
		seconds = math.Sqrt(2 * n * ramp / o.Rate)
	}
	return time.Duration(seconds * float64(time.Second))
}

// crowd is a burst in progress. To vegeta it is both the pace and the transport, for which each hit is a visitor.
type crowd struct {
	Order
	ctx   context.Context
	began time.Time
	// over is closed when no more visitors come, and those in the waiting room go home.
	over chan struct{}
	end  func()

	assets  sync.Map // of each step's page
	arrived atomic.Uint64
	present atomic.Int64
	mu      sync.Mutex
	result  Result
	jars    []http.CookieJar // of visitors who may come back
}

func (c *crowd) Rate(time.Duration) float64 { return c.Order.Rate }

func (c *crowd) Pace(elapsed time.Duration, hits uint64) (wait time.Duration, stop bool) {
	select {
	case <-c.over:
		return 0, true
	default:
		return c.due(hits) - elapsed, c.due(hits) >= c.Ramp+c.Hold
	}
}

func (c *crowd) RoundTrip(*http.Request) (*http.Response, error) {
	n := c.arrived.Add(1) - 1
	c.record(func(r *Result) { r.Late.add(time.Since(c.began) - c.due(n)) })
	c.visit(c.journeyOf(n), n)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

// journeyOf steps by the golden ratio, which keeps even a short burst true to the weights.
func (c *crowd) journeyOf(visitor uint64) config.Journey {
	total := 0
	for _, journey := range c.Journeys {
		total += journey.Weight
	}
	_, fraction := math.Modf(float64(visitor) * math.Phi)
	left := fraction * float64(total)
	for _, journey := range c.Journeys {
		if left -= float64(journey.Weight); left < 0 {
			return journey
		}
	}
	return c.Journeys[0]
}

func (c *crowd) record(change func(*Result)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.result)
}

// Run returns once every visitor has left.
func Run(ctx context.Context, order Order) Result {
	c := &crowd{Order: order, ctx: ctx, began: time.Now(), over: make(chan struct{})}
	c.end = sync.OnceFunc(func() { close(c.over) })
	defer context.AfterFunc(ctx, c.end)()
	defer time.AfterFunc(order.Ramp+order.Hold, c.end).Stop()
	if order.Trial {
		for i, journey := range order.Journeys {
			c.visit(journey, uint64(i))
		}
		return c.result
	}
	attacker := vegeta.NewAttacker(vegeta.Client(&http.Client{Transport: c}), vegeta.MaxWorkers(math.MaxUint64))
	for range attacker.Attack(vegeta.NewStaticTargeter(vegeta.Target{Method: http.MethodGet, URL: order.Origin}), c, 0, "") {
	}
	return c.result
}
