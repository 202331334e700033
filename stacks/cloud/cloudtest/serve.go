package cloudtest

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
)

// Token is the only one that the stand-ins take.
const Token = "token-for-the-stand-in"

// object is a vendor's JSON or XML, whose shape only the spec knows.
type object = map[string]any

// face is one vendor's API.
type face interface {
	// check wraps the API in the validation of its spec.
	check(http.Handler) http.Handler
	// allow charges a call to the documented limits, and sets their headers.
	allow(header http.Header, r *http.Request) bool
	changes(r *http.Request) bool
	throttle(w http.ResponseWriter)
	fail(w http.ResponseWriter)
	http.Handler
	env(url string) []string
}

// Start serves a cloud on a listener. With no machines, its servers are only records.
func Start(t *testing.T, vendor config.ProviderKind, listener net.Listener, machines Machines, conditions Conditions) *World {
	w := &World{t: t, machines: machines, Conditions: conditions, dice: rand.New(rand.NewPCG(1, 2)), lastID: 100}
	api := map[config.ProviderKind]func(*World) face{config.Hetzner: newHetzner, config.DigitalOcean: newDigitalOcean, config.AWS: newAWS}[vendor](w)
	checked := api.check(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stats.Calls++
		switch roll := w.dice.IntN(16); {
		case !api.allow(out.Header(), r):
			w.stats.Exceeded++
			api.throttle(out)
		case w.Faults && roll == 0:
			w.stats.TurnedAway++
			api.throttle(out)
		case w.Faults && roll == 1:
			w.stats.TurnedAway++
			api.fail(out)
		default:
			api.ServeHTTP(out, r)
		}
	}))
	service := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		checked.ServeHTTP(answer, r)
		w.mu.Lock()
		lost, latency := w.Faults && answer.Code < 300 && api.changes(r) && w.dice.IntN(5) == 0, w.Latency
		if lost {
			w.stats.Lost++
		}
		w.mu.Unlock()
		if time.Sleep(latency); lost {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(out.Header(), answer.Header())
		out.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(out)
	})}
	go func() { _ = service.Serve(listener) }()
	t.Cleanup(func() {
		service.Close()
		w.mu.Lock()
		w.finished = true
		w.mu.Unlock()
		w.work.Wait()
	})
	w.Env = api.env("http://" + listener.Addr().String())
	return w
}

// bucket is a token bucket that starts full.
type bucket struct {
	spent float64
	at    time.Time
}

func (b *bucket) take(count, burst, perSecond float64) bool {
	b.spent, b.at = max(0, b.spent-time.Since(b.at).Seconds()*perSecond), time.Now()
	if b.spent+count > burst {
		return false
	}
	b.spent += count
	return true
}

// rest is what the two JSON APIs share. A route returns a status and a body.
type rest struct {
	*World
	routes  *http.ServeMux
	refusal func(code, message string) object
}

func (a *rest) route(pattern string, handle func(*http.Request) (int, object)) {
	a.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+Token {
			reply(w, http.StatusUnauthorized, a.refusal("unauthorized", "unable to authenticate"))
			return
		}
		status, body := handle(r)
		reply(w, status, body)
	})
}

func (a *rest) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, pattern := a.routes.Handler(r); pattern == "" {
		a.t.Errorf("the stand-in has no %s %s", r.Method, r.URL)
	}
	a.routes.ServeHTTP(w, r)
}

func (*rest) changes(r *http.Request) bool { return r.Method != http.MethodGet }

func (a *rest) fail(w http.ResponseWriter) {
	reply(w, http.StatusInternalServerError, a.refusal("server_error", "internal error"))
}

func (a *rest) notFound() (int, object) {
	return http.StatusNotFound, a.refusal("not_found", "not found")
}

// on makes a route for the thing whose id is in the path.
func (a *rest) on(k kind, handle func(*http.Request, *thing) (int, object)) func(*http.Request) (int, object) {
	return func(r *http.Request) (int, object) {
		id := r.PathValue("id")
		it := a.find(k, func(it *thing) bool { return id == strconv.Itoa(it.id) || id == uuid(it.id) || id == it.name })
		if it == nil {
			return a.notFound()
		}
		return handle(r, it)
	}
}

func reply(w http.ResponseWriter, status int, body object) {
	if body != nil {
		w.Header().Set("Content-Type", "application/json")
	}
	if w.WriteHeader(status); body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

func body[T any](r *http.Request) (value T) {
	_ = json.NewDecoder(r.Body).Decode(&value) // the spec judges it
	return value
}

func number(text string) int {
	parsed, _ := strconv.Atoi(text)
	return parsed
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// cut returns one page, counting from 1, and whether another follows.
func (w *World) cut(items []object, page, length int) ([]object, bool) {
	if w.Faults {
		length = min(length, 5)
	}
	from := min((page-1)*length, len(items))
	return append([]object{}, items[from:min(from+length, len(items))]...), from+length < len(items)
}

func render[T any](items []T, one func(T) object) []object {
	rendered := []object{}
	for _, item := range items {
		if made := one(item); made != nil {
			rendered = append(rendered, made)
		}
	}
	return rendered
}
