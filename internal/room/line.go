package room

import (
	"maps"
	"math/rand/v2"
	"time"
)

const (
	// MaxLine is the most tickets that can be out at once.
	MaxLine = 5_000_000
	// Step is how often a Line is to be told the time.
	Step = 100 * time.Millisecond
	// SafeAbsence is the longest that a visitor who does not poll may be told to stay away.
	SafeAbsence = ticketLife / 2

	fastestPoll, slowestPoll = time.Second, 30 * time.Second
	// ticketLife is how late a poll may be, as from a phone that slept, and still keep its place.
	ticketLife = 10 * time.Minute
	// patience is how late a poll may be before the line goes on without it.
	patience = time.Second
	// lead is how far ahead the slots are kept spoken for. It covers the second until a called visitor polls.
	lead = 1500 * time.Millisecond
	// maxHold is the longest that a request is kept open for its slot.
	maxHold = 2 * time.Second
	// maxSpread bounds the arrival times of those who are called together, who enter in the order of their polls.
	maxSpread = 4 * time.Second
)

// Head is all that a balancer needs to take a line over. The visitors' polls tell it the rest.
type Head struct {
	Issued    int64 `json:"issued"`
	Serving   int64 `json:"serving"`   // numbers up to this one may enter
	Gathering bool  `json:"gathering"` // the line is a pre-queue, which has yet to be shuffled
	Draw      Draw  `json:"draw"`
}

// Draw is the shuffle of the numbers after From, up to To.
type Draw struct {
	At   Instant `json:"at"`
	From int64   `json:"from"`
	To   int64   `json:"to"`
	Seed uint64  `json:"seed"`
}

type place struct {
	due, arrived Instant // arrived is 0 until the first poll after a takeover
	ahead        int     // at the last census
}

// Line is a room as its leading balancer knows it.
type Line struct {
	Head
	Policy Policy
	ledger *Ledger

	places []place         // of the numbers after Serving
	called map[int64]place // numbers up to Serving, whose holders are expected
	drawn  []int

	detour               time.Duration // the policy's, at the last census
	counted, excused     Instant
	present, calledSince int
}

// Take starts to run a line. Every ticket counts as held until its poll is overdue.
func Take(now Instant, head Head, ledger *Ledger, policy Policy) *Line {
	l := &Line{Head: head, Policy: policy, ledger: ledger, called: map[int64]place{}}
	l.Issued = l.Serving
	l.extend(now, head.Issued)
	l.deal()
	return l
}

func (l *Line) extend(now Instant, last int64) {
	for ; l.Issued < last; l.Issued, l.present = l.Issued+1, l.present+1 {
		l.places = append(l.places, place{due: now + pollFor(l.Policy.span(l.present-l.calledSince)), ahead: l.present})
	}
}

// pollFor is short enough that a visitor is back before the turn comes, even if most of those ahead leave.
func pollFor(wait time.Duration) time.Duration {
	return min(max((wait/4).Truncate(time.Second), fastestPoll), slowestPoll)
}

func (l *Line) deal() {
	l.drawn = rand.New(rand.NewPCG(l.Draw.Seed, 0)).Perm(int(l.Draw.To - l.Draw.From))
}

// open shuffles a pre-queue once its time has come.
func (l *Line) open(now Instant) {
	gathered := l.Gathering
	if l.Gathering = now < l.Policy.Opens; l.Gathering || !gathered {
		return
	}
	l.Draw = Draw{At: now, From: l.Serving, To: l.Issued, Seed: rand.Uint64()}
	l.deal()
	shuffled := make([]place, len(l.places))
	for from, to := range l.drawn {
		shuffled[to] = place{due: l.places[from].due, arrived: now}
	}
	l.places = shuffled
	l.census(now)
}

// Tick is the controller. It moves Serving until the visitors expected at the door match the slots that are free
// within the lead. One who does not come stops being expected, so the next is called in that place.
func (l *Line) Tick(now Instant) {
	l.open(now)
	if now-l.counted >= time.Second || l.detour != l.Policy.Detour {
		l.excuse(now)
		l.census(now)
	}
	maps.DeleteFunc(l.called, func(_ int64, p place) bool { return p.due+patience < now })
	if l.Policy.state(now) != Waiting || l.detour > 0 {
		return
	}
	first := now
	for _, p := range l.called {
		if p.arrived != 0 {
			first = min(first, p.arrived)
		}
	}
	slot := l.ledger.nextSlot(now, l.Policy, true)
	for ; len(l.places) > 0; l.places, l.Serving = l.places[1:], l.Serving+1 {
		next := l.places[0]
		if next.due+patience < now {
			continue
		}
		if slot+l.Policy.span(len(l.called)) > now+lead || next.due > now+fastestPoll || next.arrived > first+maxSpread {
			return
		}
		if l.called[l.Serving+1], l.calledSince = next, l.calledSince+1; next.arrived != 0 {
			first = min(first, next.arrived)
		}
	}
}

// excuse keeps the places of those whose polls have met the emergency page since the last census.
func (l *Line) excuse(now Instant) {
	detour := max(l.detour, l.Policy.Detour)
	if l.detour = l.Policy.Detour; detour == 0 {
		return
	}
	for i, p := range l.places {
		if p.due <= now && p.due+3*patience >= l.counted {
			l.places[i].due, l.excused = p.due+detour, now
		}
	}
}

// lapsed does not count the time for which the site was closed against a ticket that is still in line.
func (l *Line) lapsed(now Instant, ticket Ticket) bool {
	if ticket.Number > l.Serving {
		return now > max(ticket.Due, l.excused)+ticketLife
	}
	return now > ticket.Due+ticketLife
}

// census counts only those who still poll, so that people who left do not swell the estimates.
func (l *Line) census(now Instant) {
	l.counted, l.present, l.calledSince = now, 0, 0
	for i := range l.places {
		if l.places[i].ahead = l.present; l.places[i].due+3*patience >= now {
			l.present++
		}
	}
}

// Ask answers a visitor who holds a ticket, or none.
func (l *Line) Ask(now Instant, ticket Ticket) Verdict {
	l.open(now)
	state, used := l.Policy.state(now), l.ledger.used[ticket.ID]
	if l.lapsed(now, ticket) || used.delivered || used.tries >= maxTries {
		ticket, used = Ticket{}, use{}
	}
	if ticket.ID == 0 {
		if slot := l.ledger.nextSlot(now, l.Policy, false); state == Waiting && len(l.places)+len(l.called) == 0 && slot <= now+maxHold {
			return l.admit(now, slot, ticket)
		} else if len(l.places) >= MaxLine {
			return Verdict{State: state, Ahead: l.present, Wait: l.Policy.span(l.present), Poll: slowestPoll}
		}
		ticket = Ticket{ID: rand.Uint64() | 1, Number: l.Issued + 1, Arrived: now, Drawn: l.Draw.At}
	}
	if ticket.Drawn != l.Draw.At && ticket.Number > l.Draw.From && ticket.Number <= l.Draw.To {
		ticket.Number, ticket.Arrived = l.Draw.From+1+int64(l.drawn[ticket.Number-l.Draw.From-1]), l.Draw.At
	}
	ticket.Drawn = l.Draw.At
	l.extend(now, min(ticket.Number, l.Serving+MaxLine))

	slot, verdict := l.ledger.nextSlot(now, l.Policy, true), Verdict{Ticket: ticket, State: state}
	index := int(min(ticket.Number, l.Issued) - l.Serving - 1)
	if index >= 0 {
		verdict.Ahead = max(0, l.places[index].ahead-l.calledSince) + len(l.called)
	} else if state == Waiting && slot <= now+maxHold && now >= used.last+retryAfter {
		delete(l.called, ticket.Number)
		return l.admit(now, slot, ticket)
	}
	l.instruct(now, slot, &verdict)
	if index >= 0 {
		l.places[index].due, l.places[index].arrived = verdict.Ticket.Due, ticket.Arrived
	} else if used.tries == 0 {
		l.called[ticket.Number] = place{due: verdict.Ticket.Due, arrived: ticket.Arrived}
	}
	return verdict
}

// instruct tells a waiting visitor how long it will be, and when to ask again.
func (l *Line) instruct(now, slot Instant, verdict *Verdict) {
	verdict.Wait = slot - now + l.Policy.span(verdict.Ahead)
	if verdict.Poll = pollFor(verdict.Wait); l.Gathering {
		// A large crowd is not all asked back for the opening second, and a small one is soon back if it opens early.
		const pollsPerSecond, calm = 5000, 5 * time.Second
		spread := time.Duration(l.present) * time.Second / pollsPerSecond
		verdict.Ahead, verdict.Wait = 0, l.Policy.Opens-now
		verdict.Poll = min(verdict.Wait+rand.N(1+spread)+time.Second, max(calm, spread), slowestPoll).Truncate(time.Second)
	}
	verdict.Ticket.Due = now + verdict.Poll
}

func (l *Line) admit(now, slot Instant, ticket Ticket) Verdict {
	l.ledger.Record(Entry{At: slot, Ticket: ticket.ID})
	return Verdict{Admit: true, Hold: slot - now, Ticket: ticket}
}

// Status is a room at a glance.
type Status struct {
	State       State      `json:"state"`
	Rate        Rate       `json:"rate"`
	Opens       *time.Time `json:"opens,omitempty"`
	Waiting     int        `json:"waiting"`
	WaitSeconds int        `json:"wait_seconds"` // for someone who arrives now
	LastMinute  int        `json:"admitted_last_minute"`
}

// Status describes the line.
func (l *Line) Status(now Instant) Status {
	waiting := min(max(0, l.present-l.calledSince), len(l.places)) + len(l.called)
	status := Status{
		State: l.Policy.state(now), Rate: l.Policy.Rate, Waiting: waiting,
		WaitSeconds: int(l.Policy.span(waiting).Seconds()), LastMinute: l.ledger.admittedIn(now, time.Minute),
	}
	if now < l.Policy.Opens {
		status.Opens = new(time.Unix(0, int64(l.Policy.Opens)).UTC())
	}
	return status
}
