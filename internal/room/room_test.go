package room

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/room/roomtest"
)

const dawn = 1_800_000_000 * time.Second

// world runs visitors against a line, on a clock of its own.
type world struct {
	now     Instant
	line    *Line
	ledger  *Ledger
	tickets []Ticket
	visits  []roomtest.Visit
	polls   map[Instant][]int32 // by the 10 ms in which they fall
	left    int
	told    func(visitor int32, verdict Verdict)
}

const beat = 10 * time.Millisecond

func newWorld(terms Terms, visits []roomtest.Visit) *world {
	w := &world{now: dawn, ledger: &Ledger{}, visits: visits, tickets: make([]Ticket, len(visits)), polls: map[Instant][]int32{}, left: len(visits)}
	w.line = Take(dawn, Head{}, w.ledger, Orders{}.Policy(terms))
	for i, visit := range visits {
		w.plan(int32(i), dawn+visit.Arrived)
	}
	return w
}

func (w *world) plan(visitor int32, at Instant) {
	at = (at + beat - 1).Truncate(beat)
	w.polls[at] = append(w.polls[at], visitor)
}

// run stops at a time, or when everyone is in or gone.
func (w *world) run(until time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	for ; w.left > 0 && w.now < dawn+until; w.now += beat {
		if w.now%Step == 0 {
			w.ledger.Forget(w.now, w.line.Policy)
			w.line.Tick(w.now)
		}
		for _, i := range w.polls[w.now] {
			visit := &w.visits[i]
			if visit.Gone(w.now - dawn) {
				w.left--
				continue
			}
			verdict := w.line.Ask(w.now, w.tickets[i])
			if w.tickets[i] = verdict.Ticket; verdict.Admit {
				visit.Admitted, w.left = w.now+verdict.Hold-dawn+1, w.left-1
				continue
			}
			if w.told != nil {
				w.told(i, verdict)
			}
			pause := verdict.Poll - slack // HAProxy answers whatever comes sooner
			if visit.Habit != roomtest.Greedy {
				pause = visit.Pause(verdict.Poll, random) + time.Duration(random.Int64N(int64(200*time.Millisecond)))
			}
			w.plan(i, w.now+pause)
		}
		delete(w.polls, w.now)
	}
}

// changeLeader leaves a second's gap, and loses what had not been copied yet.
func (w *world) changeLeader() {
	head := w.line.Head
	head.Serving -= int64(w.line.Policy.perSecond / 10)
	for end := w.now + time.Second; w.now < end; w.now += beat {
		w.polls[end] = append(w.polls[end], w.polls[w.now]...)
		delete(w.polls, w.now)
	}
	w.line = Take(w.now, head, w.ledger, w.line.Policy)
}

func TestACrowdEntersInOrderAndFillsTheSlots(t *testing.T) {
	type crowd struct {
		visitors int
		rate     Rate
		times    float64
	}
	crowds := []crowd{{2200, "30/s", 4}, {2200, "600/m", 2}, {600, "2/s", 10}, {30_000, "200/s", 50}}
	if !testing.Short() {
		crowds = append(crowds, crowd{1_000_000, "1000/s", 5})
	}
	for _, c := range crowds {
		perSecond := c.rate.PerSecond()
		var before, during runtime.MemStats
		w := newWorld(Terms{Rate: c.rate}, roomtest.Crowd(c.visitors, perSecond*c.times, 1))
		runtime.GC()
		runtime.ReadMemStats(&before)
		w.run(time.Duration(float64(c.visitors)/perSecond/2) * time.Second)
		runtime.GC()
		runtime.ReadMemStats(&during)
		w.changeLeader()
		w.run(time.Hour)
		score := roomtest.Judge(w.visits, perSecond)
		grown := (int64(during.HeapAlloc) - int64(before.HeapAlloc)) >> 20
		t.Logf("%d at %s: %s; %d MB", c.visitors, c.rate, score, grown)
		if err := score.Check(); err != nil || w.left > 0 || grown > 150 {
			t.Errorf("%d at %s: %v; %d still wait; %d MB", c.visitors, c.rate, err, w.left, grown)
		}
	}
}

func TestBelowTheRateNobodyWaits(t *testing.T) {
	w := newWorld(Terms{Rate: "600/m"}, roomtest.Crowd(3000, 7, 2))
	w.told = func(visitor int32, _ Verdict) { t.Fatalf("visitor %d saw the room", visitor) }
	if w.run(time.Hour); w.left > 0 {
		t.Errorf("%d were not let in", w.left)
	}
}

func TestThoseWhoLeaveStallNobody(t *testing.T) {
	visits := make([]roomtest.Visit, 30)
	for i := 10; i < 20; i++ {
		visits[i].Habit, visits[i].Leaves = roomtest.Leaver, 1
	}
	w := newWorld(Terms{Rate: "2/s"}, visits) // ten slots in a window
	w.run(time.Hour)
	if last := slices.MaxFunc(visits, func(a, b roomtest.Visit) int { return int(a.Admitted - b.Admitted) }).Admitted; w.left > 0 || last > 11*time.Second {
		t.Errorf("the last got in after %s, where ten more slots take 10s", last)
	}
	if w.line.Tick(w.now + 5*time.Second); w.line.Status(w.now).Waiting != 0 {
		t.Errorf("the room still counts %+v", w.line.Status(w.now))
	}
}

func TestALaterWaveDoesNotOvertake(t *testing.T) {
	visits := roomtest.Crowd(1000, 500, 3)
	for i := range visits {
		visits[i].Arrived += time.Duration(i/200) * 6 * time.Second
	}
	w := newWorld(Terms{Rate: "20/s"}, visits)
	w.run(time.Hour)
	if score := roomtest.Judge(visits, 20); score.Overtaken > 5*time.Second || w.left > 0 {
		t.Errorf("%s; %d still wait", score, w.left)
	}
}

func TestTheEstimateIsHonestAndFarPollsAreRare(t *testing.T) {
	w := newWorld(Terms{Rate: "10/s"}, roomtest.Crowd(5000, 100, 4))
	promised, slowest := map[int32]Instant{}, time.Duration(0)
	w.told = func(visitor int32, verdict Verdict) {
		if slowest = max(slowest, verdict.Poll); promised[visitor] == 0 {
			promised[visitor] = verdict.Wait
		}
	}
	w.run(time.Hour)
	for visitor, estimate := range promised {
		visit := w.visits[visitor]
		if waited := visit.Admitted - visit.Arrived; visit.Habit == roomtest.Punctual && (waited-estimate).Abs() > estimate/5+3*time.Second {
			t.Fatalf("visitor %d was told %s, and waited %s", visitor, estimate, waited)
		}
	}
	if slowest != slowestPoll {
		t.Errorf("the slowest poll was %s", slowest)
	}
}

func TestThePreQueueIsShuffled(t *testing.T) {
	const early, opens = 1000, time.Minute
	visits := make([]roomtest.Visit, early+100)
	for i := range visits {
		if visits[i].Arrived = time.Duration(i) * 50 * time.Millisecond; i >= early {
			visits[i].Arrived += 17 * time.Second
		}
	}
	w := newWorld(Terms{Rate: "50/s", Opens: dawn + opens}, visits)
	w.run(opens + 3*time.Second)
	w.changeLeader()
	w.run(time.Hour)
	var halves [2]time.Duration
	var last time.Duration
	for i, visit := range visits[:early] {
		if halves[i*2/early], last = halves[i*2/early]+(visit.Admitted-opens)/(early/2), max(last, visit.Admitted); visit.Admitted < opens {
			t.Fatalf("visitor %d got in at %s", i, visit.Admitted)
		}
	}
	if (halves[0] - halves[1]).Abs() > 3*time.Second { // it would be 10s in order of arrival, and chance gives 0.4s
		t.Errorf("the earlier and the later half waited %s", halves)
	}
	if late := visits[early].Admitted; late < last {
		t.Errorf("a latecomer got in at %s, and the pre-queue's last at %s", late, last)
	}
}

func TestAHaltedRoomRestartsAtOnce(t *testing.T) {
	for limit, policy := range map[time.Duration]Policy{
		2 * time.Second: Orders{Halt: SoldOut}.Policy(Terms{Rate: "7/s"}),
		6 * time.Second: Orders{}.Policy(Terms{Rate: "7/s", Opens: dawn + time.Hour}),
	} {
		w := newWorld(Terms{Rate: "7/s"}, make([]roomtest.Visit, 5))
		w.line.Policy = policy
		w.run(10 * time.Second)
		w.line.Policy = Orders{}.Policy(Terms{Rate: "7/s"})
		if w.run(10*time.Second + limit + time.Second); w.left > 0 {
			t.Errorf("%d still wait %s after %+v has ended", w.left, limit, policy)
		}
	}
}

func TestTheLineKeepsItsOrderBehindTheEmergencyPage(t *testing.T) {
	const refresh = 30 * time.Second
	for _, closure := range []time.Duration{300 * time.Millisecond, 4 * time.Second, 45 * time.Second, 25 * time.Minute} {
		w := newWorld(Terms{Rate: "10/s"}, roomtest.Crowd(2000, 100, 1))
		w.run(40 * time.Second)
		w.line.Policy.Detour = refresh
		for end := w.now + closure; w.now < end; w.now += beat {
			if w.now%Step == 0 {
				w.line.Tick(w.now)
			}
			w.polls[w.now+refresh] = append(w.polls[w.now+refresh], w.polls[w.now]...)
			delete(w.polls, w.now)
		}
		w.line.Policy.Detour = 0
		w.run(40*time.Second + closure + refresh + 165*time.Second)
		// Those who were at the door as it closed are let in whenever they come back.
		behind := slices.DeleteFunc(w.visits, func(v roomtest.Visit) bool { return v.Arrived < 5*time.Second })
		if overtaken := roomtest.Judge(behind, 10).Overtaken; overtaken > 5*time.Second || w.left > 0 {
			t.Errorf("after %s, someone is overtaken by %s, and %d still wait", closure, overtaken, w.left)
		}
	}
}

func TestOneTicketAdmitsNoCrowd(t *testing.T) {
	for delivered, want := range map[bool]int{true: 1, false: maxTries} {
		ledger := &Ledger{}
		line := Take(dawn, Head{}, ledger, Orders{Halt: Paused}.Policy(Terms{Rate: "100/s"}))
		ticket := line.Ask(dawn, Ticket{}).Ticket
		line.Policy.Halt = ""
		admitted := 0
		for now := dawn; now < dawn+time.Hour; now += 500 * time.Millisecond {
			ledger.Forget(now, line.Policy)
			line.Tick(now)
			if verdict := line.Ask(now, ticket); verdict.Admit && verdict.Ticket.ID == ticket.ID {
				if admitted++; delivered {
					ledger.Record(Entry{At: now, Ticket: ticket.ID, Delivered: true})
				}
			}
		}
		if admitted != want {
			t.Errorf("delivered %v: it admitted %d", delivered, admitted)
		}
	}
}

func TestOnlyAnUntouchedTicketUnseals(t *testing.T) {
	key, random := []byte("key"), rand.New(rand.NewPCG(5, 6))
	for range 2000 {
		ticket := Ticket{ID: random.Uint64(), Number: random.Int64(), Arrived: dawn, Due: dawn + time.Second}
		sealed := []byte(Verdict{Ticket: ticket, State: Waiting}.Seal(key))
		if Unseal(key, string(sealed)) != ticket || Unseal([]byte("other"), string(sealed)) != (Ticket{}) {
			t.Fatalf("%s does not give back %+v, or does with any key", sealed, ticket)
		}
		sealed[random.IntN(len(sealed))] = byte(random.IntN(256))
		for _, damaged := range [][]byte{sealed, sealed[:random.IntN(len(sealed))]} {
			if got := Unseal(key, string(damaged)); got != ticket && got != (Ticket{}) {
				t.Fatalf("%q gave %+v", damaged, got)
			}
		}
	}
}

func TestOrdersLastUntilTheConfigChanges(t *testing.T) {
	orders := Orders{Rate: "5/s", Replaces: Terms{Rate: "1/s", Opens: dawn}}
	for terms, want := range map[Terms]Terms{{"1/s", dawn}: {"5/s", 0}, {"2/s", dawn + 1}: {"2/s", dawn + 1}} {
		if got := orders.Policy(terms).Terms; got != want {
			t.Errorf("%v became %v", terms, got)
		}
	}
}
