package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// wall shows each web node's own front page. No script of the app's runs in it.
type wall struct {
	fleet                  *fleet.Fleet
	secret, origin, framer string

	mu    sync.Mutex
	pages map[string]*front
}

// front is a node's front page, as last fetched.
type front struct {
	nodeapi.Fetched
	failure  error
	took     time.Duration
	asked    time.Time
	fetching bool
	// cookie is sent back, so that an app which keeps sessions makes one, not one for each look.
	cookie string
}

// tile is a place on the wall. The browser loads Source afresh whenever it changes.
type tile struct {
	fleet.NodeStatus
	Source, Caption, Fault string
}

const (
	lookEvery   = 15 * time.Second
	redrawEvery = 2 * time.Minute
)

// tiles never waits for a node: it starts the fetches that are due, and describes the last that ended.
func (w *wall) tiles(ctx context.Context, nodes []fleet.NodeStatus) (tiles []tile) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var sizes []int
	for _, page := range w.pages {
		if page.Code == http.StatusOK {
			sizes = append(sizes, len(page.Body))
		}
	}
	slices.Sort(sizes)
	current := map[string]*front{}
	for _, node := range nodes {
		if node.Kind != topology.Web {
			continue
		}
		page, isMain := cmp.Or(w.pages[node.Name], &front{}), node.Role == string(topology.Web)
		if current[node.Name] = page; !page.fetching && time.Since(page.asked) > lookEvery && isMain && node.Release != "" {
			page.fetching = true
			go w.fetch(ctx, node.Name, page, page.cookie)
		}
		t := tile{NodeStatus: node, Fault: cmp.Or(node.Problem, strings.Join(node.Flags, ", and "))}
		switch size := len(page.Body); {
		case t.Fault != "" || !isMain:
		case page.failure != nil:
			t.Fault = "its front page does not answer"
		case page.Code >= http.StatusBadRequest:
			t.Fault = fmt.Sprint("its front page answers ", page.Code)
		case page.Code == http.StatusOK && len(sizes) >= 3 && (size < sizes[len(sizes)/2]/2 || size > 2*sizes[len(sizes)/2]):
			t.Fault = "its front page is unlike the others'"
		}
		if page.Code != 0 && node.Release != "" {
			// Each at a moment of its own, since drawing fifty pages at once would stall the browser.
			turn := (time.Now().Unix() + int64(len(tiles))*7) / int64(redrawEvery.Seconds())
			t.Caption = fmt.Sprintf("%d in %d ms", page.Code, page.took.Milliseconds())
			t.Source = fmt.Sprintf("%s/%s/%s?%s", w.origin, w.secret, node.Name, nodeapi.Fingerprint(page.Code, len(page.Body)/256, node.Release, turn))
		}
		tiles = append(tiles, t)
	}
	w.pages = current
	slices.SortStableFunc(tiles, func(a, b tile) int { return min(1, len(b.Fault)) - min(1, len(a.Fault)) })
	return tiles
}

func (w *wall) fetch(ctx context.Context, node string, page *front, cookie string) {
	began := time.Now()
	fetched, err := w.fleet.Page(ctx, node, "/", cookie)
	w.mu.Lock()
	defer w.mu.Unlock()
	*page = front{Fetched: fetched, failure: err, took: time.Since(began), asked: time.Now(), cookie: cmp.Or(strings.Join(fetched.Cookies, "; "), cookie)}
}

// ServeHTTP serves a node's page under the wall's secret, and at any other path an asset that such a page asks for.
func (w *wall) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	out.Header().Set("Content-Security-Policy", "sandbox allow-same-origin; default-src 'self' data:; style-src 'self' 'unsafe-inline'; script-src 'none'; frame-src 'none'; form-action 'none'; frame-ancestors "+
		w.framer+" "+strings.Replace(w.framer, "127.0.0.1", "localhost", 1))
	node, isPage := strings.CutPrefix(r.URL.Path, "/"+w.secret+"/")
	w.mu.Lock()
	page := *cmp.Or(w.pages[node], &front{})
	var sound string
	for name, other := range w.pages {
		if other.Code == http.StatusOK && (sound == "" || strings.Contains(r.Referer(), "/"+name+"?")) {
			sound = name
		}
	}
	w.mu.Unlock()
	switch isAsset := r.Header.Get("Sec-Fetch-Site") == "same-origin" && slices.Contains([]string{"style", "image", "font"}, r.Header.Get("Sec-Fetch-Dest")); {
	case isPage && page.Code != 0:
		w.pass(out, page.Fetched, http.StatusOK)
	case isAsset && r.Method == http.MethodGet && sound != "":
		asset, err := w.fleet.Page(r.Context(), sound, strings.TrimPrefix(r.URL.RequestURI(), "/"+w.secret), "")
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadGateway)
			return
		}
		out.Header().Set("Cache-Control", "private, max-age=600")
		w.pass(out, asset, asset.Code)
	default:
		http.NotFound(out, r)
	}
}

// pass points the site's own absolute links back at the wall.
func (w *wall) pass(out http.ResponseWriter, fetched nodeapi.Fetched, status int) {
	kind, body := cmp.Or(fetched.Header.Get("Content-Type"), "text/plain"), fetched.Body
	if strings.HasPrefix(kind, "text/") {
		body = bytes.ReplaceAll(body, []byte(w.fleet.Origin()+"/"), []byte("/"))
	}
	out.Header().Set("Content-Type", kind)
	out.WriteHeader(status)
	_, _ = out.Write(body) // the browser has gone
}
