package nodeapi

import (
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/room"
)

// What a balancer and its visitors share.
const (
	TicketCookie   = "primetime_ticket"
	PassCookie     = "primetime_pass"
	OperatorCookie = "primetime_operator"
	RoomHeader     = "Primetime-Room"
	// BypassPath, followed by the operator's key, sets OperatorCookie.
	BypassPath = "/.primetime/bypass/"
)

// Headers between the fleet's own hops.
const (
	// AdmittedHeader, on InsideSocket, has HAProxy issue a pass.
	AdmittedHeader = "Primetime-Admitted"
	// HeldHeader says how long the room kept an admitted request waiting for its turn.
	HeldHeader = "Primetime-Held"
	// CacheableHeader tells Varnish that a request is anonymous, and of which CacheKind.
	CacheableHeader = "Primetime-Cacheable"
	// PurgeHeader is a regular expression for the URLs that Varnish is to drop.
	PurgeHeader = "Primetime-Purge"
)

// EveryURL is the pattern of a whole purge.
const EveryURL = "."

// CacheKind is how Varnish may store an anonymous request's answer.
type CacheKind string

// The kinds.
const (
	Asset          CacheKind = "asset"
	Page           CacheKind = "page"
	CookielessPage CacheKind = "cookieless-page"
)

// Warming lists what to fetch into a cache.
type Warming struct {
	Origins []string // such as https://shop.example.com
	Paths   map[string]CacheKind
}

// Warmed counts what a cache took. Refused says why it did not take the rest, by URL.
type Warmed struct {
	Stored  int
	Refused map[string]string
}

// Placeholders in a waiting page.
const (
	MinutesBlank = "{{minutes}}"
	AheadBlank   = "{{ahead}}"
)

// RoomConfig is RoomFile. Its Terms are empty if there is no room.
type RoomConfig struct {
	Terms       room.Terms            `json:"terms"`
	Self        string                `json:"self"`
	Peers       []string              `json:"peers"`
	TicketKey   []byte                `json:"ticket_key"`
	Certificate []byte                `json:"certificate"`
	Key         []byte                `json:"key"`
	Pages       map[room.State]string `json:"pages"`
	MaxUpload   int64                 `json:"max_upload"`
	// PageRefresh is how often the emergency page asks again.
	PageRefresh time.Duration `json:"page_refresh"`
}

// RoomView is a room as one balancer sees it.
type RoomView struct {
	room.Status
	Leader string
	Orders room.Orders // that the leader follows
}

// StewardConfig is StewardFile.
type StewardConfig struct {
	Names     []string         `json:"names"`
	Self      int              `json:"self"` // in Balancers
	Balancers []BalancerPlace  `json:"balancers"`
	ACME      *ACMEConfig      `json:"acme"`
	CDN       *cloudflare.Site `json:"cdn"`
}

// BalancerPlace is where a balancer is reached from within the fleet, and from outside.
type BalancerPlace struct {
	Private string `json:"private"`
	Public  string `json:"public"`
}

// ACMEConfig is how a certificate is ordered. Every balancer has the same keys, in PEM.
type ACMEConfig struct {
	Directory  string `json:"directory"`
	Email      string `json:"email"`
	Authority  []byte `json:"authority"`
	AccountKey []byte `json:"account_key"`
	SiteKey    []byte `json:"site_key"`
}

// CertificateFacts describes what a balancer serves on port 443.
type CertificateFacts struct {
	Names   []string  `json:"names"`
	Issuer  string    `json:"issuer"`
	Serial  string    `json:"serial"`
	Expires time.Time `json:"expires"`
	Missing bool      `json:"missing"`           // what it serves is not for the site's names
	Problem string    `json:"problem,omitempty"` // of the last order
}

// PlaceholderName is on the self-signed certificate that a balancer serves until one is ordered.
const PlaceholderName = "placeholder.primetime.internal"

// CertificateWant is how far a balancer goes for a certificate.
type CertificateWant int

// Each first looks for a newer one on the other balancers.
const (
	Adopt  CertificateWant = iota
	Obtain                 // order one if it is due
	Renew                  // order one anyway
)
