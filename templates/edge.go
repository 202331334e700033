package templates

import "time"

// Balancer is HAProxy on a balancer.
type Balancer struct {
	Threads, MaxConnections                            int
	Timeouts                                           Timeouts
	EmergencySwitch, TeardownSwitch                    string
	PageSocket, InsideSocket, FallbackPage, HealthPath string
	Routes, StaleBackend, CacheableHeader              string
	// Foreign are the backends whose paths the main app cannot answer.
	Foreign []string

	Names                    []string
	Certificates, Thumbprint string // empty without TLS, and without ACME
	TrustedFile              string
	OnlyTrusted              bool
	Operator                 Operator
	Cache                    CacheRules
	Room                     *RoomRules
}

// Operator is how the fleet's owner gets past the emergency page.
type Operator struct{ Cookie, Path, Key string }

// CacheRules says which requests are cacheable. Its patterns are regular expressions.
type CacheRules struct {
	EraFile                                     string // a map whose one value a purge changes
	MB                                          int
	Pages                                       []PageRule
	Assets, AssetKind, PersonalCookie, Campaign string
}

// PageRule gives a kind to the paths that match.
type PageRule struct{ Kind, Pattern string }

// RoomRules is HAProxy's part of the waiting room.
type RoomRules struct {
	Guarded, Words, Odd, Bypass                              string // regular expressions
	Key                                                      string // for passes, in base64
	PassSeconds                                              int
	Pages                                                    []EarlyAnswer
	Socket, Header, AdmittedHeader, TicketCookie, PassCookie string
}

// EarlyAnswer is the page, and the word for the header, that an early poll gets in a state.
type EarlyAnswer struct{ State, Word, File string }

// Cache is Varnish's VCL.
type Cache struct {
	Timeouts                                                         Timeouts
	TTL, Stale                                                       time.Duration
	NginxSocket, CacheableHeader, PurgeHeader, Asset, CookielessPage string
}

// EmergencyPage is the page for users who bring none.
type EmergencyPage struct {
	Site       string
	RetryAfter int
}

// WaitingPage is the page for users who bring none. Minutes and Ahead are the blanks that each answer fills.
type WaitingPage struct{ Site, State, Minutes, Ahead string }

// EdgeScript serves the emergency page from the CDN.
type EdgeScript struct {
	Page       string
	RetryAfter int
	Operator   Operator
}

func (Balancer) name() string      { return "balancer.cfg" }
func (Cache) name() string         { return "cache.vcl" }
func (EmergencyPage) name() string { return "emergency.html" }
func (WaitingPage) name() string   { return "waiting.html" }
func (EdgeScript) name() string    { return "edge.js" }
