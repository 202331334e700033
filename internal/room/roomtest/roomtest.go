// Package roomtest makes crowds and scores a throttle, alike for a simulation and for a real fleet.
package roomtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Habit is how a visitor polls.
type Habit int

// The habits.
const (
	Punctual Habit = iota
	Greedy
	Leaver
	Lazy
)

// Visit is one visitor. Its times count from the start, and Admitted is 0 until it is in.
type Visit struct {
	Habit                     Habit
	Arrived, Leaves, Admitted time.Duration
}

// Crowd arrives at random: 25% greedy, 7% leaving within 20 seconds, and 8% lazy.
func Crowd(size int, perSecond float64, seed uint64) []Visit {
	random, visits, at := rand.New(rand.NewPCG(seed, 0)), make([]Visit, size), time.Duration(0)
	for i := range visits {
		at += time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))
		switch visits[i].Arrived = at; {
		case i%100*37%100 < 25:
			visits[i].Habit = Greedy
		case i%100*37%100 < 32:
			visits[i].Habit, visits[i].Leaves = Leaver, at+time.Second+time.Duration(random.Int64N(int64(19*time.Second)))
		case i%100*37%100 < 40:
			visits[i].Habit = Lazy
		}
	}
	return visits
}

// Gone reports whether the visitor has given up.
func (v Visit) Gone(now time.Duration) bool { return v.Habit == Leaver && now > v.Leaves }

// Pause is how long the visitor waits when told to wait.
func (v Visit) Pause(told time.Duration, random *rand.Rand) time.Duration {
	switch v.Habit {
	case Greedy:
		return 200 * time.Millisecond
	case Lazy:
		return told + time.Duration(random.Int64N(int64(8*time.Second)))
	}
	return told
}

// Score is how a throttle did.
type Score struct {
	Peak       float64       // the fullest 5 seconds, as a share of the cap
	Used       float64       // of the slots, up to the last punctual visitor's
	GreedyGain time.Duration // on average, over the punctual visitors who arrived next to them
	Overtaken  time.Duration // the most that anyone arrived after a punctual visitor, and still got in first
}

func (s Score) String() string {
	return fmt.Sprintf("fullest 5 s %.1f%% of the cap, %.1f%% of slots used, greed gains %.2f s, overtaken by at most %.1f s",
		100*s.Peak, 100*s.Used, s.GreedyGain.Seconds(), s.Overtaken.Seconds())
}

// Check holds a score to the room's promises.
func (s Score) Check() error {
	if s.Peak > 1.05 || s.Used < 0.95 || s.GreedyGain > time.Second || s.Overtaken > 5*time.Second {
		return fmt.Errorf("a promise is broken: %s", s)
	}
	return nil
}

// Judge scores visits that are in order of arrival.
func Judge(visits []Visit, perSecond float64) (score Score) {
	var gain, neighbour time.Duration
	greedy := 0
	for _, visit := range visits {
		switch visit.Habit {
		case Punctual:
			neighbour = visit.Admitted - visit.Arrived
		case Greedy:
			gain, greedy = gain+neighbour-(visit.Admitted-visit.Arrived), greedy+1
		}
	}
	score.GreedyGain = gain / time.Duration(max(greedy, 1))
	entered := slices.DeleteFunc(slices.Clone(visits), func(v Visit) bool { return v.Admitted == 0 })
	slices.SortFunc(entered, func(a, b Visit) int { return cmp.Compare(a.Admitted, b.Admitted) })
	var latest time.Duration
	from := 0
	for i, visit := range entered {
		for entered[from].Admitted <= visit.Admitted-5*time.Second+time.Millisecond {
			from++
		}
		score.Peak, latest = max(score.Peak, float64(i-from+1)/(5*perSecond)), max(latest, visit.Arrived)
		if visit.Habit == Punctual {
			score.Overtaken = max(score.Overtaken, latest-visit.Arrived)
			score.Used = float64(i+1) / ((visit.Admitted-entered[0].Admitted).Seconds()*perSecond + 1)
		}
	}
	return score
}
