// Package dashboard serves the live page on loopback.
package dashboard

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/report"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
)

//go:embed files
var files embed.FS

const (
	every = 2 * time.Second
	shown = 15 * time.Minute
)

// Dashboard is one fleet's page. Its address holds a secret, in place of a cookie, which every port of the host would get.
type Dashboard struct {
	fleet *fleet.Fleet
	// suggest names the runbook for a symptom, if there is one.
	suggest    func(health.Symptom) string
	secret     string
	page, wall net.Listener
	templates  *template.Template
	walls      *wall

	mu      sync.Mutex
	status  fleet.Status
	moments []health.Moment
	view    []byte // rendered once, however many tabs are open
}

// Listen opens the ports. The wall has one of its own, so that the app's pages share no origin with the controls.
func Listen(f *fleet.Fleet, port int, suggest func(health.Symptom) string) (d *Dashboard, err error) {
	d = &Dashboard{fleet: f, suggest: suggest, secret: rand.Text(), templates: template.Must(report.Templates().ParseFS(files, "files/*.html"))}
	if d.page, err = net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port)); err != nil {
		return nil, fmt.Errorf("%w; choose another --port", err)
	}
	if d.wall, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return nil, errors.Join(err, d.page.Close())
	}
	d.walls = &wall{fleet: f, secret: rand.Text(), origin: origin(d.wall), framer: origin(d.page), pages: map[string]*front{}}
	return d, nil
}

func origin(listener net.Listener) string { return "http://" + listener.Addr().String() }

// URL opens the page.
func (d *Dashboard) URL() string { return origin(d.page) + "/" + d.secret + "/" }

// MetricsURL is for Prometheus. It has no secret, and shows none.
func (d *Dashboard) MetricsURL() string { return origin(d.page) + "/metrics" }

// guarded turns away a name that was made to resolve to loopback, and anything that another site sends.
func guarded(listener net.Listener, next http.Handler) *http.Server {
	next = http.NewCrossOriginProtection().Handler(next)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != listener.Addr().String() && r.Host != "localhost:"+port {
			http.Error(w, "open the address that `primetime dashboard` printed", http.StatusForbidden)
			return
		}
		maps.Copy(w.Header(), http.Header{"Cache-Control": {"no-store"}, "X-Content-Type-Options": {"nosniff"}, "Referrer-Policy": {"same-origin"}})
		next.ServeHTTP(w, r)
	})}
}

// Serve returns when ctx ends, or the fleet does.
func (d *Dashboard) Serve(ctx context.Context) error {
	routes, base := http.NewServeMux(), "/"+d.secret
	routes.HandleFunc("GET "+base+"/{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; frame-src "+origin(d.wall))
		_ = d.templates.ExecuteTemplate(w, "page.html", d.fleet.Name()) // the browser has gone
	})
	routes.HandleFunc("GET "+base+"/page.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "files/page.js") })
	routes.HandleFunc("GET "+base+"/view", func(w http.ResponseWriter, _ *http.Request) {
		d.mu.Lock()
		view := d.view
		d.mu.Unlock()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(view)
	})
	routes.HandleFunc("POST "+base+"/do/{order}", func(w http.ResponseWriter, r *http.Request) {
		if err := d.obey(ctx, r.PathValue("order"), r.PostFormValue("rate")); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	routes.Handle("GET /metrics", Metrics(func() fleet.Status {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.status
	}))
	for listener, handler := range map[net.Listener]http.Handler{d.page: routes, d.wall: d.walls} {
		server := guarded(listener, handler)
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // it ends only when closed
	}
	go d.recall(ctx)
	return d.fleet.Watch(ctx, every, func(status fleet.Status) { d.update(ctx, status) })
}

// recall starts the charts with what the fleet has kept.
func (d *Dashboard) recall(ctx context.Context) {
	earlier, _ := d.fleet.History(ctx) // without it they start empty
	d.mu.Lock()
	defer d.mu.Unlock()
	d.moments = append(slices.DeleteFunc(earlier, func(m health.Moment) bool { return len(d.moments) > 0 && !m.Time.Before(d.moments[0].Time) }), d.moments...)
}

// obey is audited as the command that does the same.
func (d *Dashboard) obey(ctx context.Context, order, rateText string) error {
	var rate room.Rate
	if order == "room rate" {
		if err := rate.UnmarshalText([]byte(rateText)); err != nil {
			return err
		}
	}
	change := map[string]room.Change{"room pause": room.Halting(room.Paused), "room sold-out": room.Halting(room.SoldOut), "room resume": room.Halting(""), "room rate": room.Pacing(rate)}[order]
	on, isSwitch := map[string]bool{"emergency on": true, "emergency off": false}[order]
	if change == nil && !isSwitch {
		return errors.New("there is no such control")
	}
	return d.fleet.Act(ctx, strings.TrimSpace(order+" "+string(rate))+", from the dashboard", func(ctx context.Context) (err error) {
		if isSwitch {
			return d.fleet.Emergency(ctx, on, false)
		}
		_, err = d.fleet.Room(ctx, change)
		return err
	})
}

type view struct {
	fleet.Status
	Time     string
	Charts   []report.Drawing
	Troubles []trouble
	Wall     []tile
	Others   []fleet.NodeStatus
	// Synced counts the database nodes, and Whole means that all are.
	Synced string
	Whole  bool
}

type trouble struct {
	health.Symptom
	Runbook string
}

func (d *Dashboard) update(ctx context.Context, status fleet.Status) {
	const mostTroubles = 6
	now := time.Now()
	v := view{Status: status, Time: now.Format(time.TimeOnly), Wall: d.walls.tiles(ctx, status.Nodes)}
	for _, symptom := range status.Symptoms[:min(len(status.Symptoms), mostTroubles)] {
		v.Troubles = append(v.Troubles, trouble{symptom, d.suggest(symptom)})
	}
	if more := len(status.Symptoms) - mostTroubles; more > 0 {
		v.Troubles = append(v.Troubles, trouble{Text: fmt.Sprintf("and %d more", more)})
	}
	members, synced := 0, 0
	for _, node := range status.Nodes {
		if node.Kind != topology.Web {
			v.Others = append(v.Others, node)
		}
		if node.Kind == topology.DB {
			if members++; node.Healthy {
				synced++
			}
			v.Synced = fmt.Sprintf("%d of %d", synced, members)
		}
	}
	v.Whole = synced == members
	d.mu.Lock()
	defer d.mu.Unlock()
	d.moments = append(slices.DeleteFunc(d.moments, func(m health.Moment) bool { return now.Sub(m.Time) > shown }), health.Moment{Time: now, Summary: status.Traffic, Symptoms: status.Symptoms})
	v.Charts = report.Charts(d.moments, now.Add(-max(time.Minute, now.Sub(d.moments[0].Time))), now, time.Local)
	var page bytes.Buffer
	if err := d.templates.ExecuteTemplate(&page, "view.html", v); err != nil {
		panic(err) // a mismatch between the template and its type
	}
	d.status, d.view = status, page.Bytes()
}
