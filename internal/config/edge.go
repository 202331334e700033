package config

import (
	"cmp"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/room"
)

const (
	// TokenVariable holds the CDN's API token. It is not among the app's secrets, which the app can read.
	TokenVariable = "CLOUDFLARE_API_TOKEN"
	// MaxRoomPageBytes leaves room for the headers in the one buffer that HAProxy answers from.
	MaxRoomPageBytes = 12 << 10
	maxPatterns      = 50
	maxNames         = 20
)

// Cache says what is the same for every anonymous visitor.
type Cache struct {
	Pages            []string `json:"pages" jsonschema:"Up to 500 paths that are the same for every anonymous visitor, with * for any text"`
	DropCookies      []string `json:"drop_cookies" jsonschema:"More pages, which are stored even if they set a cookie or say no-store. The cookie is thrown away, so list no page with a form that needs it"`
	TTL              Duration `json:"ttl" jsonschema:"How long a page or an asset is fresh"`
	Stale            Duration `json:"stale" jsonschema:"How much longer a page is served while a fresh one is fetched, or while the app is failing"`
	IgnoreCookies    []string `json:"ignore_cookies" jsonschema:"Up to 50 more cookies that your app never reads. A name may end in *"`
	IgnoreParameters []string `json:"ignore_parameters" jsonschema:"The same, for query parameters"`
	Warm             []string `json:"warm" jsonschema:"URLs to warm, beside the pages that are named without a *"`
}

// WaitingRoom lets visitors reach some paths at a set rate.
type WaitingRoom struct {
	Paths  []string  `json:"paths" jsonschema:"Required. What is guarded, with * for any text. Guard the page with the form, and not only where it posts"`
	Rate   room.Rate `json:"rate" jsonschema:"Required. New visitors let in by all balancers together, per s, m or h. Up to 2000/s"`
	Bypass []string  `json:"bypass" jsonschema:"Paths that are never guarded, such as webhooks"`
	Page   string    `json:"page" jsonschema:"A UTF-8 HTML file of up to 12 KiB. By default a built-in page"`
	Opens  string    `json:"opens" jsonschema:"A time such as 2027-03-05 17:00, in event.timezone. Those who come earlier are shuffled, and go first"`
	Pass   Duration  `json:"pass,omitzero" jsonschema:"How long an admitted visitor may stay away from the guarded paths. Each request there starts it again. By default 30m"`
}

// PassLife is how long an admitted visitor may be away from the guarded paths.
func (w WaitingRoom) PassLife() time.Duration { return cmp.Or(w.Pass.D(), 30*time.Minute) }

// TLS names a certificate's files, or has one ordered.
type TLS struct {
	Certificate string `json:"certificate" jsonschema:"A PEM file with the chain"`
	Key         string `json:"key" jsonschema:"A PEM file with its key, which may be the same file"`
	ACME        *ACME  `json:"acme" jsonschema:"Order a certificate, in place of those"`
}

// On reports whether the balancers speak TLS.
func (t TLS) On() bool { return t.Certificate != "" || t.ACME != nil }

// ACME is an account with a certificate authority.
type ACME struct {
	Email     string `json:"email" jsonschema:"The address of the account"`
	Directory string `json:"directory" jsonschema:"The authority's URL. By default Let's Encrypt"`
	CAFile    string `json:"ca_file" jsonschema:"A PEM file, for an authority whose own certificate is private"`
}

// CDN is the service in front of the balancers.
type CDN struct {
	Provider    string `json:"provider" jsonschema:"Required: cloudflare"`
	API         string `json:"api" jsonschema:"Where the API is. By default Cloudflare's own"`
	WorkersPaid bool   `json:"workers_paid" jsonschema:"The account has Workers Paid, which gives a free zone a better emergency page"`
	Only        bool   `json:"only" jsonschema:"The balancers answer 403 to all but the CDN, trusted_proxies and the operator. The CDN's addresses are shared with its other customers"`
}

// EdgeInputs is what the edge's keys name outside the config.
type EdgeInputs struct {
	RoomPage    []byte `json:"room_page"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
	Authority   []byte `json:"authority"`
}

// Names lists the site's host names, the main one first.
func (c *Config) Names() []string {
	if c.Domain == "" {
		return nil
	}
	return append([]string{c.Domain}, c.Aliases...)
}

// reaches reports whether the fleet may use an outside service. A rehearsal must not touch the real site's zone.
func (c *Config) reaches(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && c.reachesEndpoint(endpointOf(parsed))
}

func (c *Config) reachesEndpoint(endpoint string) bool {
	return c.Provider.Kind != Local || c.Detours()[endpoint] != ""
}

// UsesCDN reports whether the fleet acts on its cdn section.
func (c *Config) UsesCDN() bool { return c.CDN != nil && c.reaches(c.CDN.API) }

// UsesACME reports whether the fleet orders certificates.
func (c *Config) UsesACME() bool { return c.TLS.ACME != nil && c.reaches(c.TLS.ACME.Directory) }

// RoomTerms is empty if there is no waiting room.
func (c *Config) RoomTerms() (terms room.Terms) {
	if c.WaitingRoom != nil {
		terms.Rate = c.WaitingRoom.Rate
		if opens, err := c.EventTime(c.WaitingRoom.Opens); err == nil {
			terms.Opens = room.At(opens)
		}
	}
	return terms
}

// Token is the CDN's token as the environment has it.
func Token() string { return strings.TrimSpace(os.Getenv(TokenVariable)) }
