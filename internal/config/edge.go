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
	Pages            []string `json:"pages"`
	DropCookies      []string `json:"drop_cookies"` // more pages, whose Set-Cookie is thrown away
	TTL              Duration `json:"ttl"`
	Stale            Duration `json:"stale"`
	IgnoreCookies    []string `json:"ignore_cookies"`
	IgnoreParameters []string `json:"ignore_parameters"`
	Warm             []string `json:"warm"`
}

// WaitingRoom lets visitors reach some paths at a set rate.
type WaitingRoom struct {
	Paths  []string  `json:"paths"`
	Rate   room.Rate `json:"rate"`
	Bypass []string  `json:"bypass"`
	Page   string    `json:"page"`
	Opens  string    `json:"opens"`
	Pass   Duration  `json:"pass,omitzero"`
}

// PassLife is how long an admitted visitor may be away from the guarded paths.
func (w WaitingRoom) PassLife() time.Duration { return cmp.Or(w.Pass.D(), 30*time.Minute) }

// TLS names a certificate's files, or has one ordered.
type TLS struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
	ACME        *ACME  `json:"acme"`
}

// On reports whether the balancers speak TLS.
func (t TLS) On() bool { return t.Certificate != "" || t.ACME != nil }

// ACME is an account with a certificate authority.
type ACME struct {
	Email     string `json:"email"`
	Directory string `json:"directory"`
	CAFile    string `json:"ca_file"`
}

// CDN is the service in front of the balancers.
type CDN struct {
	Provider    string `json:"provider"`
	API         string `json:"api"`
	WorkersPaid bool   `json:"workers_paid"`
	Only        bool   `json:"only"`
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
