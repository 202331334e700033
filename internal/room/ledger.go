package room

import (
	"math"
	"time"
)

const (
	// window is the span in which the rate may be used in one burst.
	window = 5 * time.Second
	// A ticket whose pass may not have reached its holder is good for another try.
	maxTries   = 3
	retryAfter = 2 * time.Second
)

// Entry is an admission, or word that its pass was delivered. Balancers copy the entries from their leader.
type Entry struct {
	At        Instant
	Ticket    uint64 // 0 for a visitor who never waited
	Delivered bool
}

type use struct {
	last      Instant
	tries     int
	delivered bool
}

// Ledger knows which slots and which tickets are spent.
type Ledger struct {
	entries []Entry
	dropped int       // entries so old that their tickets have lapsed
	slots   []Instant // of the last window
	last    Instant
	used    map[uint64]use
}

// Record adds an entry.
func (l *Ledger) Record(entry Entry) {
	l.entries = append(l.entries, entry)
	u := l.used[entry.Ticket]
	if u.last, u.delivered = entry.At, u.delivered || entry.Delivered; !entry.Delivered {
		l.slots, l.last = append(l.slots, entry.At), entry.At
		u.tries++
	}
	if l.used == nil {
		l.used = map[uint64]use{}
	}
	if entry.Ticket != 0 {
		l.used[entry.Ticket] = u
	}
}

// Since returns a page of the entries after a cursor, and the next cursor.
func (l *Ledger) Since(cursor int) ([]Entry, int) {
	from := min(max(cursor-l.dropped, 0), len(l.entries))
	to := min(from+10_000, len(l.entries))
	return l.entries[from:to], l.dropped + to
}

// Forget keeps the ledger's size in step with the rate, however long the room runs.
func (l *Ledger) Forget(now Instant, policy Policy) {
	for ; len(l.entries) > 0 && l.entries[0].At < now-ticketLife-2*slowestPoll; l.entries, l.dropped = l.entries[1:], l.dropped+1 {
		if oldest := l.entries[0]; l.used[oldest.Ticket].last <= oldest.At {
			delete(l.used, oldest.Ticket)
		}
	}
	for oldest := now - policy.span(policy.burst()); len(l.slots) > 0 && l.slots[0] < oldest; {
		l.slots = l.slots[1:]
	}
}

func (p Policy) burst() int { return int(math.Ceil(p.perSecond * window.Seconds())) }

// nextSlot keeps every window within the rate. Paced slots are evenly spaced too, or one burst would echo for ever.
func (l *Ledger) nextSlot(now Instant, policy Policy, paced bool) Instant {
	slot := max(now, l.last)
	if paced {
		slot = max(slot, l.last+policy.span(1))
	}
	if burst := policy.burst(); len(l.slots) >= burst {
		slot = max(slot, l.slots[len(l.slots)-burst]+policy.span(burst))
	}
	return slot
}

func (l *Ledger) admittedIn(now Instant, span time.Duration) (count int) {
	for i := len(l.entries) - 1; i >= 0 && l.entries[i].At > now-span; i-- {
		if !l.entries[i].Delivered && l.entries[i].At <= now {
			count++
		}
	}
	return count
}
