// Package room decides who passes a waiting room, and when. It does no input or output, and is given the time.
package room

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Instant is the time since 1970.
type Instant = time.Duration

// At converts a time.
func At(t time.Time) Instant { return Instant(t.UnixNano()) }

// MaxPerSecond is the highest rate that a room can be given.
const MaxPerSecond = 2000

// Rate is a number of visitors in a second, a minute or an hour, such as 600/m.
type Rate string

var rateForm = regexp.MustCompile(`^([1-9][0-9]{0,8})/([smh])$`)

// UnmarshalText checks the form and the limit.
func (r *Rate) UnmarshalText(text []byte) error {
	rate := Rate(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if perSecond := rate.PerSecond(); perSecond == 0 || perSecond > MaxPerSecond {
		return fmt.Errorf("%q is not a rate from 1/h to %d/s; write it like 600/m", text, MaxPerSecond)
	}
	*r = rate
	return nil
}

// PerSecond is 0 for what is no rate.
func (r Rate) PerSecond() float64 {
	parts := rateForm.FindStringSubmatch(string(r))
	if parts == nil {
		return 0
	}
	count, _ := strconv.ParseFloat(parts[1], 64)
	return count / map[string]float64{"s": 1, "m": 60, "h": 3600}[parts[2]]
}

// State is what a room is doing, in the word that visitors' pages get.
type State string

// Only a room that is Waiting lets anyone in.
const (
	Waiting State = "waiting"
	Paused  State = "paused"
	SoldOut State = "sold-out"
	Early   State = "early" // before the opening time
)

// Unsent is no room's state, but the page's for a form that was turned away.
const Unsent State = "unsent"

// States lists a room's states, the commonest first.
func States() []State { return []State{Waiting, Early, Paused, SoldOut} }

// Word is what the header of a visitor's answer says.
func (s State) Word() string {
	if s == SoldOut {
		return string(s)
	}
	return string(Waiting)
}

// Terms are the config's word on a room.
type Terms struct {
	Rate  Rate    `json:"rate,omitempty"`
	Opens Instant `json:"opens,omitempty"`
}

// Orders are the operator's word. Each replaces a term only for as long as the config has the value that it replaced.
type Orders struct {
	Given    Instant `json:"given"` // the latest wins
	Halt     State   `json:"halt,omitempty"`
	Rate     Rate    `json:"rate,omitempty"`
	Replaces Terms   `json:"replaces"`
}

// Policy is the terms as the orders leave them.
type Policy struct {
	Terms
	Halt State // Paused, SoldOut or empty
	// Detour is set while the site is closed. A poll then meets the emergency page, and is back this much later.
	Detour    time.Duration
	perSecond float64
}

// Policy applies the orders.
func (o Orders) Policy(terms Terms) Policy {
	if o.Rate != "" && o.Replaces.Rate == terms.Rate {
		terms.Rate = o.Rate
	}
	if o.Replaces.Opens == terms.Opens {
		terms.Opens = 0
	}
	return Policy{Terms: terms, Halt: o.Halt, perSecond: terms.Rate.PerSecond()}
}

func (p Policy) state(now Instant) State {
	switch {
	case p.Halt != "":
		return p.Halt
	case now < p.Opens:
		return Early
	}
	return Waiting
}

// span is how long it takes to admit some visitors.
func (p Policy) span(visitors int) time.Duration {
	return time.Duration(float64(visitors) / p.perSecond * float64(time.Second))
}

// Change is an edit to the orders.
type Change func(orders *Orders, terms Terms)

// Halting pauses the room or calls it sold out, or with no state opens it again.
func Halting(state State) Change { return func(orders *Orders, _ Terms) { orders.Halt = state } }

// Pacing sets the rate.
func Pacing(rate Rate) Change {
	return func(orders *Orders, terms Terms) { orders.Rate, orders.Replaces.Rate = rate, terms.Rate }
}
