package cloudtest

import (
	"fmt"
	"strings"
	"time"
)

func (w *World) launch(it thing, from int, userData string) *thing {
	it.kind, it.public, it.locked = server, w.newAddress(), true
	it.private = fmt.Sprintf("10.77.%d.%d", 1+w.lastID/250, 1+w.lastID%250)
	s := w.add(it)
	var boot func()
	boot = func() {
		switch {
		case w.finished || s.state != starting:
		case w.Slow != "" && strings.Contains(s.name, w.Slow):
			w.later(200*time.Millisecond, nil, boot)
		default:
			w.later(0, func(m Machines) error { return m.Start(s.id) }, func() {
				if s.state == starting {
					s.state, s.locked = running, false
				}
			})
		}
	}
	if w.machines != nil {
		w.must(w.machines.Create(s.id, from, s.public, s.private, userData, s.launchIndex))
	}
	w.later(w.Boot, nil, boot)
	return s
}

func (w *World) start(s *thing) {
	s.state, s.locked = starting, true
	w.later(w.Action, func(m Machines) error { return m.Start(s.id) }, func() { s.state, s.locked = running, false })
}

func (w *World) stop(s *thing, gently bool) {
	s.state, s.locked = stopping, true
	w.later(w.Action, func(m Machines) error { return m.Stop(s.id, gently) }, func() { s.state, s.locked = stopped, false })
}

func (w *World) destroy(s *thing) {
	s.state, s.locked = deleting, true
	w.later(w.Action, func(m Machines) error { return m.Delete(s.id) }, func() {
		for _, it := range w.all(address) {
			if it.owner == s.id {
				it.owner = 0
			}
		}
		w.dropOwned(volume, s)
		w.drop(s)
	})
}

func (w *World) dropOwned(k kind, owner *thing) {
	for _, it := range w.all(k) {
		if it.owner == owner.id {
			w.drop(it)
		}
	}
}

func (w *World) capture(s *thing, it thing) *thing {
	if s.state != stopped {
		w.t.Errorf("%s was snapshotted while it ran", s.name)
	}
	it.kind, it.size, s.locked = image, s.size, true
	made := w.add(it)
	w.later(2*w.Action, func(m Machines) error { return m.Snapshot(s.id, made.id) }, func() { made.state, s.locked = running, false })
	return made
}

func (w *World) assign(a, s *thing, routed bool) {
	if a.owner = s.id; w.machines != nil {
		w.must(w.machines.Float(s.id, a.public, routed))
	}
}

func (w *World) unassign(a *thing) {
	if w.machines != nil && a.owner != 0 {
		w.must(w.machines.Withdraw(a.owner, a.public))
	}
	a.owner = 0
}

// renumber gives a server another public address in place of its own.
func (w *World) renumber(s *thing, to string) {
	if w.machines != nil {
		w.must(w.machines.Float(s.id, to, false))
		w.must(w.machines.Withdraw(s.id, s.public))
	}
	s.public = to
}
